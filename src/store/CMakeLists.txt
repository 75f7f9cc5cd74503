# The tests link copies of the threaded sources that are built for ThreadSanitizer, so those stay apart.
add_part(store WITH_SUBFOLDERS APART "^live/(lease|run_store)" USES io HIDES HighFive::HighFive hdf5::hdf5_hl)
