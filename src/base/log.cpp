#include "src/base/log.h"

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

#include "src/base/strings.h"

namespace patchsweep {
namespace {

spdlog::logger& logger() {
  static const auto instance = [] {
    auto made = spdlog::stderr_color_mt("patchsweep");
    made->set_pattern("%^%l%$: %v");
    spdlog::cfg::load_env_levels();
    return made;
  }();
  return *instance;
}

}  // namespace

void write_log(LogLevel level, std::string_view message) noexcept {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  logger().log(levels[static_cast<size_t>(level)], printable(message));
}

void log_as_rank(int rank) { logger().set_pattern(fmt::format("%H:%M:%S [rank {}] %^%l%$: %v", rank)); }

}  // namespace patchsweep
