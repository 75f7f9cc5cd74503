#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include "cluster/master.h"
#include "cluster/signals.h"
#include "cluster/worker.h"
#include "jobs/run/campaign.h"
#include "jobs/run/executor.h"
#include "src/base/heap.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/cli/seat.h"

namespace patchsweep {
namespace {

template <class Value>
std::vector<Value> distinct(const std::vector<Seat>& seats, Value Seat::* member) {
  std::set<Value> values;
  for (const Seat& seat : seats) values.insert(seat.*member);
  return {values.begin(), values.end()};
}

LaunchRecord describe_launch(const Seating& seating, const Study& study, const JobModel& model,
                             const std::optional<Results>& saved) {
  LaunchRecord launch{.started = fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(
                                                              std::chrono::system_clock::now())),
                      .ranks = static_cast<int>(seating.seats.size()),
                      .tp = seating.group->size(),
                      .threads = distinct(seating.seats, &Seat::threads),
                      .devices = distinct(seating.seats, &Seat::device),
                      .hosts = distinct(seating.seats, &Seat::host),
                      .budget = choose_budget(model.footprint, seating.hardware()),
                      .versions = library_versions()};
  const LaunchRecord* last =
      saved && !saved->manifest().launches.empty() ? &saved->manifest().launches.back() : nullptr;
  const bool on_same_devices = last != nullptr && last->devices == launch.devices && last->tp == launch.tp;
  launch.budget = with_overrides(on_same_devices ? last->budget : launch.budget, study.batch);
  const bool threads_matter = !seating.hardware().is_gpu;
  if (last != nullptr &&
      (!on_same_devices || last->versions != launch.versions || last->budget != launch.budget ||
       (threads_matter && last->threads != launch.threads))) {
    launch.notes.emplace_back(
        "the devices, threads, --tp, batch or versions differ from the last launch's, so new results equal "
        "an unbroken run's only within rounding");
  }
  return launch;
}

ExitStatus conduct(Master& master, const RunOptions& options, const Seating& seating) {
  const Study study = read_study(options.study);
  // A folder that exists is claimed at once. A new one is made only for a study that has passed its checks.
  std::optional<RunStore> store;
  if (fs::exists(options.out)) store.emplace(options.out, StoreOptions{.verifies_all = options.verify});
  std::optional<Results> saved = store ? store->read() : std::nullopt;
  const StudyModels models(study, seating.hardware(), true);
  const JobModel& model = models.at(study.model);
  const LaunchRecord launch = describe_launch(seating, study, model, saved);
  Workload workload(study, models, launch.budget, saved ? &*saved : nullptr);
  if (!store && store.emplace(options.out).read())
    throw InputError("another run has just filled {}; run the command again", options.out);

  if (model.endpoint) {
    log_info("{} at {}, up to {} at once", model.record.name, model.endpoint->url,
             format_count(model.endpoint->concurrency, "request"));
  } else {
    log_info("{} in {} on {}, {} with {} each{}", model.record.name, model.record.dtype,
             fmt::join(launch.devices, " and "), format_count(launch.ranks, "rank"),
             format_count(launch.threads.back(), "thread"),
             launch.tp > 1 ? fmt::format(", in groups of {}", launch.tp) : "");
  }
  if (!study.source.presets.empty()) log_info("presets: {}", fmt::join(study.source.presets, ", "));
  for (const std::string& note : launch.notes) log_info("{}", note);
  Campaign campaign(workload, *store, saved ? &*saved : nullptr, launch, options.retry_crashed);
  saved.reset();
  trim_heap();  // reading large tables leaves much
  stop_at_once_on_signal(false);
  try {
    return master.run(campaign) ? campaign.finish() : campaign.stop();
  } catch (...) {
    campaign.break_off();
    throw;
  }
}

ExitStatus lead(const World& world, const RunOptions& options, const Seating& seating,
                Clock::time_point start) {
  const auto wants_stop = [&] {
    return stop_was_signalled() ||
           (options.time_limit_seconds && seconds_since(start) > *options.time_limit_seconds);
  };
  const std::unique_ptr<Transport> transport = make_master_transport(world);
  Master master(*transport, seating.groups, {options.hang_seconds, world.survives_failures(), wants_stop});
  const ExitStatus status = report_errors([&] { return conduct(master, options, seating); });
  if (!master.dismiss()) World::abort(status);
  return status;
}

void work(const World& world, const RunOptions& options, const Seating& seating) {
  Group& group = *seating.group;
  Executor executor(group, seating.seats[world.rank()].gpu);
  const auto give_up = [&] {
    if (world.rank() == 1)
      write_log(LogLevel::error, "rank 0 has died or hangs. Run the same command again to go on");
    World::abort(ExitStatus::failed);
  };
  const std::unique_ptr<Transport> transport = make_worker_transport();
  Worker worker(*transport, {.hang_seconds = options.hang_seconds,
                             .last_rank_to_reassure = world.rank() == 0 ? world.size() - 1 : 0,
                             .watches_master = world.rank() != 0,
                             .wants_stop = stop_was_signalled,
                             .interrupt = [&] { group.interrupt(); },
                             .on_master_lost = give_up});
  worker.serve([&](std::string request, bool afresh) {
    if (afresh) {
      executor.start_over();  // first, since the group cannot start over while CUDA graphs hold its sums
      group.start_over();
    }
    return executor.run(std::move(request));
  });
}

}  // namespace

ExitStatus run_command(const RunOptions& options) {
  const Clock::time_point start = Clock::now();
  stop_at_once_on_signal(announced_rank() == 0);
  catch_stop_signals();
  return with_world([&](const World& world) {
    const Seating seating = take_seats(world, options.device);
    // Only rank 0 reports the outcome, so that mpirun has one status to pass on.
    ExitStatus status = ExitStatus::finished;
    std::jthread master;
    if (world.rank() == 0) master = std::jthread([&] { status = lead(world, options, seating, start); });
    work(world, options, seating);
    if (master.joinable()) master.join();
    return status;
  });
}

}  // namespace patchsweep
