add_part(arch USES io)
