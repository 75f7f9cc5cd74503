add_part(measure USES io)
