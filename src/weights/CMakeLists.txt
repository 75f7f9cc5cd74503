add_part(weights WITH_SUBFOLDERS USES arch HIDES torch)
