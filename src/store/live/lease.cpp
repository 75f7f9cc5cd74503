#include "src/store/live/lease.h"

#include <fcntl.h>
#include <unistd.h>

#include <condition_variable>
#include <fstream>
#include <mutex>

#include "src/base/clock.h"
#include "src/base/error.h"
#include "src/base/log.h"

namespace patchsweep::store {
namespace {

constexpr auto poll_interval = std::chrono::milliseconds(50);

struct Beat {
  std::string holder;  // empty if there is no lease
  std::string count;

  bool operator==(const Beat&) const = default;
  bool is_local() const { return holder.ends_with(" on " + io::host_name()); }
};

Beat read_beat(const fs::path& folder) {
  Beat beat;
  std::ifstream file(folder / "lease");
  std::getline(std::getline(file, beat.holder), beat.count);
  return beat;
}

InputError taken(const fs::path& folder) {
  const Beat beat = read_beat(folder);
  return InputError("{} is in use by {}; wait for that run, stop it, or choose another --out",
                    folder.string(), beat.holder.empty() ? "another run" : beat.holder);
}

}  // namespace

Lease::Lease(const fs::path& run_folder, const Timing& timing)
    : folder_(run_folder),
      lock_(run_folder / ".lock", O_RDWR | O_CREAT),
      holder_(fmt::format("process {} on {}", ::getpid(), io::host_name())) {
  const Clock::time_point start = Clock::now();
  io::File::Lock state = lock_.try_lock();
  for (; state == io::File::Lock::held_by_another; state = lock_.try_lock()) {
    if (seconds_since(start) > timing.lock_seconds) throw taken(folder_);
    std::this_thread::sleep_for(poll_interval);
  }
  if (state != io::File::Lock::taken || !read_beat(folder_).is_local()) wait_for_silence(timing);
  beat(0);
  heart_ = std::jthread(
      [this, interval = std::chrono::duration<double>(timing.beat_seconds)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        for (int64_t count = 1; !alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); });
             ++count) {
          try {
            beat(count);
          } catch (const std::exception& error) {
            log_warning("cannot renew the hold on the run folder: {}", error.what());
          }
        }
      });
}

Lease::~Lease() {
  heart_ = {};
  std::error_code ignored;
  if (!lost_) fs::remove(folder_ / "lease", ignored);
}

// Watching for a change needs no agreement between the hosts' clocks.
void Lease::wait_for_silence(const Timing& timing) const {
  const Beat first = read_beat(folder_);
  if (first.holder.empty()) return;
  log_info("{} was last used by {}; watching for up to {} s to be sure that it has ended", folder_.string(),
           first.holder, timing.silent_seconds);
  for (const Clock::time_point start = Clock::now(); seconds_since(start) < timing.silent_seconds;) {
    std::this_thread::sleep_for(poll_interval);
    const Beat now = read_beat(folder_);
    if (now.holder.empty()) return;
    if (now != first) throw taken(folder_);
  }
}

void Lease::beat(int64_t count) {
  const std::string holder = read_beat(folder_).holder;
  if (count > 0 && !holder.empty() && holder != holder_) lost_ = true;
  if (!lost_) io::real_disk().replace(folder_ / "lease", fmt::format("{}\n{}\n", holder_, count));
}

void Lease::check() const {
  if (lost_) throw Error("another run has taken over {}, so this one stops", folder_.string());
}

std::optional<std::string> Lease::holder_of(const fs::path& run_folder) {
  const Beat beat = read_beat(run_folder);
  if (beat.holder.empty()) return std::nullopt;
  if (beat.is_local() && fs::exists(run_folder / ".lock") &&
      io::File(run_folder / ".lock", O_RDONLY).try_lock() == io::File::Lock::taken)
    return std::nullopt;
  std::error_code gone;
  const auto age = fs::file_time_type::clock::now() - fs::last_write_time(run_folder / "lease", gone);
  if (gone || age > std::chrono::duration<double>(Timing().silent_seconds)) return std::nullopt;
  return beat.holder;
}

}  // namespace patchsweep::store
