#include <array>

#include "src/base/strings.h"
#include "src/cli/commands.h"

namespace patchsweep::cli {
namespace {

std::optional<double> seconds_in(std::string_view text) {
  constexpr std::array<double, 4> unit_seconds{1, 60, 3600, 86400};
  if (const size_t unit = std::string_view("smhd").find(text.empty() ? ' ' : text.back());
      unit != std::string_view::npos) {
    const auto number = parse_number(text.substr(0, text.size() - 1));
    return number ? std::optional(*number * unit_seconds[unit]) : std::nullopt;
  }
  const std::string colons_only = replace_all(text, "-", ":");
  const auto parts = split(colons_only, ':');
  if (parts.size() > unit_seconds.size() || (colons_only != text) != (parts.size() == unit_seconds.size()))
    return std::nullopt;
  double seconds = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_number(parts[parts.size() - 1 - i]);
    if (!number) return std::nullopt;
    seconds += *number * unit_seconds[i];
  }
  return seconds;
}

}  // namespace

double parse_duration(const std::string& text) {
  const std::optional<double> seconds = seconds_in(text);
  if (!seconds || *seconds <= 0)
    throw InputError("'{}' is not a length of time; write it as 90s, 30m, 12h, 12:00:00 or 1-12:00:00", text);
  return *seconds;
}

}  // namespace patchsweep::cli
