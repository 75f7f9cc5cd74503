add_part(counterfactual WITH_SUBFOLDERS USES data analysis)
optimize_lightly(counterfactual)
