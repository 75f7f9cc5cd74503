#pragma once

#include <string>
#include <string_view>

#include "src/io/files.h"

namespace patchsweep {

bool is_utf8(std::string_view bytes);

// Replaces each broken sequence by U+FFFD, as Unicode recommends and Hugging Face's decoders do.
std::string repair_utf8(std::string_view bytes);

// UTF-8 with "\n" line ends, from UTF-8 or UTF-16 with or without a byte-order mark, or from Windows-1252.
std::string decode_text(std::string bytes);

std::string read_text(const fs::path& path, int64_t most_bytes = largest_file);

}  // namespace patchsweep
