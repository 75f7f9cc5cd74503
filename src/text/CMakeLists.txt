add_part(text WITH_SUBFOLDERS USES io HIDES PkgConfig::utf8proc)
