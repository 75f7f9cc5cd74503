#pragma once

#include <fmt/format.h>

#include <string_view>

namespace patchsweep {

enum class LogLevel { debug, info, warning, error };

// Logs go to standard error. They never hold a table's values, which may be patient text.
void write_log(LogLevel level, std::string_view message) noexcept;

// Makes every later line carry the time and this rank.
void log_as_rank(int rank);

template <class... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  write_log(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace patchsweep
