#include "src/store/live/run_status.h"

#include <fmt/ranges.h>

#include "src/base/strings.h"
#include "src/io/json.h"

namespace patchsweep::store {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobStatus, name, noun, done, failed, total, total_is_exact,
                                                per_second, seconds_left, share_of_next_unit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimeLeft, seconds, uncounted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunStatus, state, jobs, errors, time_left)

std::string JobStatus::describe() const {
  const char* about = total_is_exact ? "" : "about ";
  const int64_t left = std::max<int64_t>(0, total - done - failed);
  std::string line =
      fmt::format("{}: {} of {}{} done", name, format_count(done), about, format_count(total, noun));
  if (left > 0) line += fmt::format(", {}{} left", about, format_count(left));
  if (failed > 0) line += fmt::format(", {} failed", format_count(failed));
  if (per_second > 0) line += fmt::format(", {:.{}f} {}s/s", per_second, per_second < 1 ? 3 : 1, noun);
  if (left > 0 && seconds_left > 0) line += fmt::format(", {} to go", format_duration(seconds_left));
  if (share_of_next_unit >= 0)
    line += fmt::format("; the unit at work is {:.0f}% done", 100 * share_of_next_unit);
  return line;
}

std::optional<std::string> TimeLeft::describe() const {
  if (seconds <= 0) return std::nullopt;
  std::string line = fmt::format("the whole run: about {} to go", format_duration(std::max(1.0, seconds)));
  if (!uncounted.empty()) line += fmt::format(", not counting {}", fmt::join(uncounted, ", "));
  return line;
}

void RunStatus::write(const fs::path& run_folder, io::Disk& disk) const {
  disk.replace(run_folder / "status.json",
               io::Json(*this).dump(1, ' ', false, io::Json::error_handler_t::replace));
}

std::optional<RunStatus> RunStatus::read(const fs::path& run_folder) {
  const fs::path file = run_folder / "status.json";
  try {
    const io::Json json = io::read_json(file);
    return io::reading_json(file.string(), [&] { return json.get<RunStatus>(); });
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace patchsweep::store
