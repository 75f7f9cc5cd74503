add_part(engine USES model)
