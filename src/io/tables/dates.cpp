#include "src/io/tables/dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>

#include "src/base/strings.h"

namespace patchsweep::io {
namespace {

std::optional<int64_t> month_named(std::string_view word) {
  constexpr std::array<std::string_view, 12> months{"january",   "february", "march",    "april",
                                                    "may",       "june",     "july",     "august",
                                                    "september", "october",  "november", "december"};
  const auto* found = std::ranges::find_if(
      months, [&](std::string_view month) { return word.size() >= 3 && month.starts_with(word); });
  return found == months.end() ? std::nullopt : std::optional(found - months.begin() + 1);
}

// Takes "14:05", "2:05:00 pm" or "T14:05:00Z" off the end of `text`. Empty for midnight or no time.
std::optional<std::string> take_time(std::string_view& text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return "";
  const size_t start = text.find_last_of(" t", colon);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view time = text.substr(start + 1);
  text = text.substr(0, start);
  const bool is_pm = time.ends_with("pm");
  const bool has_half = is_pm || time.ends_with("am");
  time = trim(time.substr(0, time.size() - (has_half ? 2 : time.ends_with('z') ? 1 : 0)));
  if (time.ends_with(".000")) time.remove_suffix(4);
  const auto parts = split(time, ':');
  std::array<int64_t, 3> clock{};
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_integer(parts[i]);
    if (i == clock.size() || !number || *number < 0 || *number >= (i == 0 ? 24 : 60)) return std::nullopt;
    clock[i] = *number;
  }
  if (has_half) clock[0] = clock[0] % 12 + (is_pm ? 12 : 0);
  return clock == std::array<int64_t, 3>{} ? ""
                                           : fmt::format(" {:02}:{:02}:{:02}", clock[0], clock[1], clock[2]);
}

}  // namespace

std::optional<std::string> standard_date(std::string_view text, DateOrder order) {
  constexpr size_t longest = 40;
  if (text.size() > longest) return std::nullopt;
  const std::string lowered = lower(trim(text));
  std::string_view day_part = lowered;
  const std::optional<std::string> time = take_time(day_part);
  std::string spaced(day_part);
  std::ranges::replace_if(
      spaced, [](char letter) { return std::string_view("-/.,").find(letter) != std::string_view::npos; },
      ' ');
  std::vector<std::string_view> parts = split(spaced, ' ');
  std::erase(parts, "");
  if (!time || parts.size() != 3) return std::nullopt;

  const bool has_name = month_named(parts[0]) || month_named(parts[1]);
  if (!has_name && day_part.find_first_of(" ,") != std::string_view::npos) return std::nullopt;
  const bool has_dots =
      !has_name && day_part.find('.') != std::string_view::npos;  // only days come first with dots
  if (parts[0].size() == 4 && !month_named(parts[0])) {
    std::swap(parts[0], parts[2]);
  } else if (has_name ? month_named(parts[0]).has_value() : !has_dots && order == DateOrder::month_first) {
    std::swap(parts[0], parts[1]);
  }
  const auto day = parse_integer(parts[0]);
  const auto month = has_name ? month_named(parts[1]) : parse_integer(parts[1]);
  const auto year = parse_integer(parts[2]);
  if (!day || !month || !year || parts[0].size() > 2 || *month > 12 ||
      (parts[2].size() != 4 && (parts[2].size() != 2 || has_dots)))
    return std::nullopt;
  if (!(std::chrono::year(static_cast<int>(*year)) / static_cast<int>(*month) / static_cast<int>(*day)).ok())
    return std::nullopt;
  return fmt::format("{:04}-{:02}-{:02}{}", *year, *month, *day, *time);
}

}  // namespace patchsweep::io
