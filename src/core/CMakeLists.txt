add_part(core USES base)
