add_part(engine WITH_SUBFOLDERS USES model)
