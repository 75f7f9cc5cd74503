#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace patchsweep::io {

enum class DateOrder { day_first, month_first };

// "2020-01-31", with " 14:05:00" unless it is midnight. `order` decides only what the spelling leaves open. A
// year of two digits is taken as written. Unset if the text is no date.
std::optional<std::string> standard_date(std::string_view text, DateOrder order);

}  // namespace patchsweep::io
