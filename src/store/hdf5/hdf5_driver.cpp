#include "src/store/hdf5/hdf5_driver.h"

#include <H5FDdevelop.h>

#include <limits>

namespace patchsweep::store {
namespace {

struct OpenFile : H5FD_t {
  std::shared_ptr<SealedFile> bytes;
  haddr_t allocated = 0;
};

OpenFile& own(H5FD_t* file) { return *static_cast<OpenFile*>(file); }
const OpenFile& own(const H5FD_t* file) { return *static_cast<const OpenFile*>(file); }

// HDF5 copies this byte by byte. It is read only while the file is being opened.
struct Settings {
  const std::shared_ptr<SealedFile>* bytes;
};

H5FD_t* open(const char*, unsigned, hid_t properties, haddr_t) {
  return new OpenFile{{}, *static_cast<const Settings*>(H5Pget_driver_info(properties))->bytes};
}

herr_t close(H5FD_t* file) {
  delete &own(file);
  return 0;
}

int compare(const H5FD_t* first, const H5FD_t* second) {
  const auto order = own(first).bytes <=> own(second).bytes;
  return std::is_lt(order) ? -1 : static_cast<int>(std::is_gt(order));
}

herr_t query(const H5FD_t*, unsigned long* features) {
  *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA |
              H5FD_FEAT_DEFAULT_VFD_COMPATIBLE;
  return 0;
}

herr_t read(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, size_t count, void* into) {
  try {
    own(file).bytes->read(static_cast<int64_t>(offset), static_cast<char*>(into),
                          static_cast<int64_t>(count));
    return 0;
  } catch (const std::exception&) {
    return -1;
  }
}

herr_t write(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, size_t count, const void* bytes) {
  own(file).bytes->write(static_cast<int64_t>(offset), {static_cast<const char*>(bytes), count});
  return 0;
}

hid_t register_driver() {
  const H5FD_class_t driver{
      .version = H5FD_CLASS_VERSION,
      .value = H5_VFD_RESERVED,  // the first that is free for private use
      .name = "sealed",
      .maxaddr = std::numeric_limits<int64_t>::max(),
      .fc_degree = H5F_CLOSE_WEAK,
      .fapl_size = sizeof(Settings),
      .open = open,
      .close = close,
      .cmp = compare,
      .query = query,
      .get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return own(file).allocated; },
      .set_eoa =
          [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
            own(file).allocated = end;
            return 0;
          },
      .get_eof = [](const H5FD_t* file, H5FD_mem_t) { return static_cast<haddr_t>(own(file).bytes->size()); },
      .read = read,
      .write = write,
      .truncate =
          [](H5FD_t* file, hid_t, bool) {
            own(file).bytes->extend_to(static_cast<int64_t>(own(file).allocated));
            return 0;
          },
      .fl_map = H5FD_FLMAP_DICHOTOMY};
  return H5FDregister(&driver);
}

struct ThroughSeal {
  Settings settings;

  void apply(hid_t properties) const {
    static const hid_t driver = register_driver();
    H5Pset_driver(properties, driver, &settings);
  }
};

}  // namespace

HighFive::File open_hdf5(const std::shared_ptr<SealedFile>& bytes, HighFive::File::AccessMode mode) {
  HighFive::FileAccessProps access;
  access.add(ThroughSeal{{&bytes}});
  return HighFive::File(bytes->path().string(), mode, access);
}

}  // namespace patchsweep::store
