add_part(store USES io HIDES HighFive::HighFive hdf5::hdf5_hl)
