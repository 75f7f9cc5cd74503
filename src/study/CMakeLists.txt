add_part(study WITH_SUBFOLDERS USES measure HIDES tomlplusplus::tomlplusplus)
