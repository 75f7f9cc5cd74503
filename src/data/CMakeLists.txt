# A study's tables call these readers, which use the study's settings and table rules in turn.
add_part(data USES study)
