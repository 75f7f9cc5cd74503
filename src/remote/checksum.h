#pragma once

#include <string>

#include "src/io/files.h"

namespace patchsweep {

// The Hub names large files by their SHA-256, and small ones by git's SHA-1 of a blob.
std::string sha256_of_file(const fs::path& path);
std::string git_sha1_of_file(const fs::path& path);

bool is_hex(std::string_view text, size_t length);

// A weight file's SHA-256. The Hub's cache gives it for free; any other file is hashed once, and remembered
// by its size and time.
std::string known_sha256(const fs::path& path);

}  // namespace patchsweep
