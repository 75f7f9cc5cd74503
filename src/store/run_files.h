#pragma once

#include "src/store/hdf5/result_file.h"

// Which files make up a run, and how they are read as one.

namespace patchsweep::store {

fs::path merged_file_of(const fs::path& run_folder);
fs::path segment_folder_of(const fs::path& run_folder);

// results.h5 and the segments, as far as they exist, in the order of their names.
std::vector<fs::path> result_files_of(const fs::path& run_folder);

// Throws if the files are not all of one run.
ResultFile open_together(const std::vector<fs::path>& files);

// All the files of a run that may be live. Throws if the folder holds no results.
ResultFile open_run(const fs::path& run_folder);

}  // namespace patchsweep::store
