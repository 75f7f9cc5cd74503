add_part(data USES study)
