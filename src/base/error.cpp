#include "src/base/error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "src/base/log.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view name, const std::vector<std::string>& known) {
  if (known.empty()) return "there are none to choose from";
  const auto distance = [&](const std::string& other) { return edit_distance(lower(name), lower(other)); };
  // People seldom mistype the first letter, so it settles a tie.
  const auto rank = [&](const std::string& other) {
    return std::pair(distance(other), !other.starts_with(name.substr(0, 1)));
  };
  const auto nearest = std::ranges::min_element(known, {}, rank);
  if (distance(*nearest) <= std::min<size_t>(2, name.size() / 2)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  return fmt::format("choose from: {}", fmt::join(known, ", "));
}

ExitStatus report_errors(const std::function<ExitStatus()>& body) noexcept {
  try {
    return body();
  } catch (const InputError& error) {
    write_log(LogLevel::error, error.what());
    return ExitStatus::bad_input;
  } catch (const std::bad_alloc&) {
    write_log(LogLevel::error, "this machine ran out of memory; ask for more, or make the study smaller");
    return ExitStatus::failed;
  } catch (const std::exception& error) {
    write_log(LogLevel::error, error.what());
    return ExitStatus::failed;
  }
}

}  // namespace patchsweep
