add_part(cli EXCEPT main.cpp USES jobs cluster analysis counterfactual edit HIDES cereal::cereal CLI11::CLI11)
add_program(patchsweep main.cpp cli ${device_parts})
optimize_lightly(cli)
