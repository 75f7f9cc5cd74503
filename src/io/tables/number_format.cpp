#include "src/io/tables/number_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "src/base/strings.h"
#include "src/io/regex.h"

namespace patchsweep::io {
namespace {

constexpr int64_t seconds_per_day = 86'400;

std::string clock_text(int64_t seconds) {
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds % 3600 / 60, seconds % 60);
}

std::string date_text(int64_t seconds, bool counts_from_1904) {
  using namespace std::chrono;
  const int64_t serial = seconds / seconds_per_day;
  // Excel counts a 29 February 1900, which never was.
  const sys_days origin = counts_from_1904 ? 1904y / 1 / 1 : serial < 60 ? 1899y / 12 / 31 : 1899y / 12 / 30;
  const year_month_day date(origin + days(serial));
  const std::string time = seconds % seconds_per_day == 0 ? "" : " " + clock_text(seconds % seconds_per_day);
  return fmt::format("{:04}-{:02}-{:02}{}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time);
}

}  // namespace

NumberFormat::NumberFormat(std::string_view code) {
  // Quoted and escaped text, colours and currencies say nothing of the number. [h] is a length of time.
  static const Regex decoration(R"re((?i)"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|am/pm|;.*)re");
  const std::string plain = lower(decoration.replace(code, ""));
  if (plain.find_first_of("hs[") != std::string::npos) meaning_ = Meaning::time;
  const bool has_month = plain.find('m') != std::string::npos && meaning_ != Meaning::time;
  if (has_month || plain.find_first_of("yd") != std::string::npos) meaning_ = Meaning::date;
  if (plain.find('%') != std::string::npos) meaning_ = Meaning::percentage;
  if (plain.find_first_not_of("0.") != std::string::npos) return;
  constexpr size_t most_digits = 30;
  const size_t point = std::min(plain.find('.'), plain.size());
  least_digits_ = std::min(point, most_digits);
  least_decimals_ = std::min<size_t>(std::ranges::count(plain.substr(point), '0'), most_digits);
}

// ECMA-376, part 1, section 18.8.30.
NumberFormat NumberFormat::built_in(int id) {
  const auto is_within = [&](int first, int last) { return id >= first && id <= last; };
  if (id == 2) return NumberFormat("0.00");
  if (is_within(9, 10)) return NumberFormat("0%");
  if (is_within(18, 21) || is_within(32, 33) || is_within(45, 47)) return NumberFormat("h:mm");
  if (is_within(14, 22) || is_within(27, 36) || is_within(50, 58)) return NumberFormat("yyyy-mm-dd");
  return {};
}

std::string NumberFormat::text_of(std::string_view stored, bool counts_from_1904) const {
  const std::optional<double> number = parse_number(stored);
  if (!number) return std::string(stored);
  constexpr double last_day = 2'958'465;  // 31 December 9999
  if (*number >= 0 && *number <= last_day) {
    const int64_t seconds = std::llround(*number * seconds_per_day);
    if (meaning_ == Meaning::time) return clock_text(seconds);
    if (meaning_ == Meaning::date) return date_text(seconds, counts_from_1904);
  }
  // Excel shows 15 digits. Those beyond are the noise of binary fractions.
  if (meaning_ == Meaning::percentage) return fmt::format("{:.15g}%", 100 * *number);
  std::string text = parse_integer(stored) ? std::string(stored) : fmt::format("{:.15g}", *number);
  if (text.find_first_of("e-") != std::string::npos) return text;
  const size_t point = std::min(text.find('.'), text.size());
  const std::string decimals = text.substr(std::min(point + 1, text.size()));
  const std::string padded = fmt::format("{:0<{}}", decimals, least_decimals_);
  return fmt::format("{:0>{}}{}{}", text.substr(0, point), least_digits_, padded.empty() ? "" : ".", padded);
}

}  // namespace patchsweep::io
