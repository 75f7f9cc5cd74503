add_part(text USES io HIDES PkgConfig::utf8proc)
