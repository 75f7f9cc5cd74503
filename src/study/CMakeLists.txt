add_part(study USES measure HIDES tomlplusplus::tomlplusplus)
