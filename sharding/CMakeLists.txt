add_part(sharding USES base)
