#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "src/io/files.h"

namespace patchsweep {

// An empty folder, removed with its owner.
class ScratchFolder {
 public:
  ScratchFolder() { fs::create_directories(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  static inline int made = 0;
  fs::path path_ = fs::temp_directory_path() / fmt::format("patchsweep-test-{}-{}", ::getpid(), ++made);
};

}  // namespace patchsweep
