add_part(store WITH_SUBFOLDERS USES io HIDES HighFive::HighFive hdf5::hdf5_hl)
