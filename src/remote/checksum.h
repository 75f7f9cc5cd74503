#pragma once

#include <string>

#include "src/base/hash.h"
#include "src/io/files.h"

namespace patchsweep::remote {

// The Hub names large files by their SHA-256, and small ones by git's SHA-1 of a blob.
std::string sha256_of_file(const fs::path& path);
std::string git_sha1_of_file(const fs::path& path);

bool is_hex(std::string_view text, size_t length);

// A file's contents as they were at one time.
struct HashedFile {
  std::string sha256;
  Digest stamp;  // of what the file system says of it, which tells cheaply that it has not changed

  // True if the file has these contents now.
  bool is_still(const fs::path& path) const;

  void serialize(auto& archive) { archive(sha256, stamp); }
};

// Weights are large, so a file's hash is remembered for as long as its stamp stays.
HashedFile hash_once(const fs::path& path);
void remember_sha256(const fs::path& path, const std::string& hash);

}  // namespace patchsweep::remote
