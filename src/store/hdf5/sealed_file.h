#pragma once

#include <exception>
#include <optional>

#include "src/io/files.h"

namespace patchsweep::store {

// The bytes under an HDF5 file. A seal follows them: a checksum for each page, which other readers ignore.
// HDF5 may crash or hang on damaged bytes, so it is shown none that fail their checksum.
class SealedFile {
 public:
  explicit SealedFile(const fs::path& path);         // to read
  SealedFile(const fs::path& path, io::Disk& disk);  // to write anew

  int64_t size() const { return size_; }  // without the seal
  const fs::path& path() const { return file_.path(); }
  bool has_seal() const { return sealed_at_.has_value(); }

  // Beyond the end, it reads zeros. Throws Damaged.
  void read(int64_t offset, char* into, int64_t count) const;

  // HDF5 cannot close a file after a failed write, so the failure is kept for `check_writes`.
  void write(int64_t offset, std::string_view bytes) noexcept;
  void extend_to(int64_t size) noexcept;
  void check_writes() const;
  void seal();  // also makes the file durable, and closes it

  // False once the file has been changed or copied, as far as its time tells.
  bool is_as_sealed() const;
  void verify() const;

 private:
  io::File file_;
  io::Disk* disk_ = nullptr;
  int64_t size_ = 0;
  std::optional<int64_t> sealed_at_;  // in seconds since 1970
  std::exception_ptr failure_;
};

}  // namespace patchsweep::store
