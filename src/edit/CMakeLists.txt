add_part(edit USES jobs analysis)
optimize_lightly(edit)
