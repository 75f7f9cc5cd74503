add_part(weights USES arch HIDES torch)
