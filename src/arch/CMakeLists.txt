add_part(arch WITH_SUBFOLDERS USES io)
