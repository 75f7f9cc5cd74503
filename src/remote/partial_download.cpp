#include "src/remote/partial_download.h"

#include <fcntl.h>

#include <vector>

namespace patchsweep::remote {
namespace {

std::vector<fs::path> parts_of(const fs::path& blob) {
  std::vector<fs::path> parts;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob.parent_path())) {
    const std::string name = entry.path().filename();
    if (name.starts_with(blob.filename().string() + ".") && name.ends_with(".incomplete"))
      parts.push_back(entry.path());
  }
  return parts;
}

// Another process may finish and remove its part at any moment. The download then just starts earlier.
fs::path start_own_part(const fs::path& blob) {
  fs::path own = blob.string() + "." + io::unique_suffix() + ".incomplete";
  fs::path longest;
  uintmax_t most_bytes = 0;
  std::error_code gone;
  for (const fs::path& part : parts_of(blob)) {
    const uintmax_t bytes = fs::file_size(part, gone);
    if (gone || bytes <= most_bytes) continue;
    longest = part;
    most_bytes = bytes;
  }
  if (most_bytes > 0) fs::copy_file(longest, own, gone);
  return own;
}

}  // namespace

PartialDownload::PartialDownload(const fs::path& blob)
    : blob_(blob), file_(start_own_part(blob), O_WRONLY | O_CREAT | O_APPEND, io::Readers::as_umask_allows) {}

PartialDownload::~PartialDownload() {
  std::error_code gone;
  if (fs::exists(blob_, gone)) {
    fs::remove(file_.path(), gone);
  } else {
    fs::rename(file_.path(), blob_.string() + ".incomplete", gone);
  }
}

void PartialDownload::remove_all_parts() const {
  std::error_code gone;
  for (const fs::path& part : parts_of(blob_)) fs::remove(part, gone);
}

}  // namespace patchsweep::remote
