#pragma once

#include <highfive/H5File.hpp>
#include <memory>

#include "src/store/hdf5/sealed_file.h"

namespace patchsweep::store {

// Opens `bytes` with HDF5, which keeps them alive. It takes no locks: no file is changed once it has its
// name, and locks fail on some cluster file systems.
HighFive::File open_hdf5(const std::shared_ptr<SealedFile>& bytes, HighFive::File::AccessMode mode);

}  // namespace patchsweep::store
