#pragma once

#include <map>
#include <memory>
#include <string>

#include "src/base/paths.h"

struct zip;
struct zip_file;

namespace patchsweep::io {

// A ZIP archive whose members are stored without compression, so that any part of one can be read. One thread
// at a time may use it.
class StoredZip {
 public:
  // Throws if the file is no such archive.
  explicit StoredZip(const fs::path& path);

  // Each member's size, by its name.
  const std::map<std::string, int64_t>& sizes() const { return sizes_; }

  void read_at(const std::string& member, int64_t offset, char* into, int64_t count) const;

 private:
  fs::path path_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::map<std::string, int64_t> sizes_;

  // The member that was read last stays open.
  mutable std::string open_name_;
  mutable std::unique_ptr<zip_file, int (*)(zip_file*)> open_member_;
};

}  // namespace patchsweep::io
