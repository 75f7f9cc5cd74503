#include "src/remote/retries.h"

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <thread>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/regex.h"

namespace patchsweep::remote {

bool is_passing_failure(const HttpResponse& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 409 ||
         response.status == 429 || response.status >= 500;
}

std::optional<double> seconds_to_wait(const HttpResponse& response) {
  if (const auto milliseconds = parse_number(response.header("retry-after-ms"))) return *milliseconds / 1000;
  const std::string after = response.header("retry-after");
  if (const auto seconds = parse_number(after)) return seconds;
  if (const time_t date = curl_getdate(after.c_str(), nullptr); date >= 0)
    return std::difftime(date, std::time(nullptr));
  // The Hub sends RateLimit: "resolvers";r=0;t=55 with every answer. t is the whole seconds to the next
  // window.
  static const io::Regex window_end(R"(;\s*t\s*=\s*([0-9]{1,9}))");
  const std::string limit = io::repair_utf8(response.header("ratelimit"));
  const std::optional<std::string_view> seconds = window_end.first_group(limit);
  if (response.status != 429 || !seconds) return std::nullopt;
  return parse_number(*seconds).value() + 1;
}

bool Retries::wait_after(const HttpResponse& response, const std::string& failure,
                         const std::function<bool()>& is_cancelled) {
  constexpr double longest_pause = 900;
  const double own = std::min(60.0, 0.5 * std::exp2(attempts_)) * (1 - uniform({}, seed_, attempts_) / 4);
  const double pause = seconds_to_wait(response).value_or(own);
  ++attempts_;
  was_asked_for_long_wait_ = pause > longest_pause;
  if (was_asked_for_long_wait_ || attempts_ > allowed_) {
    reason_to_stop_ = was_asked_for_long_wait_ ? "and asks for a wait of " + format_duration(pause)
                                               : format_count(attempts_, "time");
    return false;
  }
  write_log(pause < 5 ? LogLevel::debug : LogLevel::warning,
            fmt::format("{}; trying again in {:.1f} s", failure, pause));
  const Clock::time_point start = Clock::now();
  while (seconds_since(start) < pause && !(is_cancelled && is_cancelled()))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return true;
}

}  // namespace patchsweep::remote
