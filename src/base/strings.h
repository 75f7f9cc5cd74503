#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace patchsweep {

// These two know ASCII only, so they leave the bytes of other UTF-8 characters alone.
std::string lower(std::string_view text);
std::string_view trim(std::string_view text);

std::vector<std::string_view> split(std::string_view text, char separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Writes each control character but line ends and tabs as \xNN, so that a text cannot command a terminal.
std::string printable(std::string_view text);

// The whole text must be the number.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

// An unset and an empty variable are the same.
std::optional<std::string> environment_variable(const char* name);

std::string format_count(int64_t count);                         // 1,234,567
std::string format_count(int64_t count, std::string_view noun);  // 1 cell, 1,200 cells
std::string format_bytes(int64_t bytes);                         // 1.5 GiB
std::string format_duration(double seconds);                     // 3 min 20 s

}  // namespace patchsweep
