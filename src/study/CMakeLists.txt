add_part(study USES measure HIDES data tomlplusplus::tomlplusplus)
