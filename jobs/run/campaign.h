#pragma once

#include "jobs/run/progress.h"
#include "sharding/coordinator.h"
#include "sharding/scheduler.h"
#include "src/store/live/crash_log.h"
#include "src/store/live/run_store.h"

namespace patchsweep {

// One launch of a study, on the master: it opens jobs as those they wait for finish, and saves what comes
// back.
class Campaign final : public Coordinator {
 public:
  // `saved` is what `store` holds, if anything.
  Campaign(Workload& workload, RunStore& store, const Results* saved, LaunchRecord launch,
           bool retries_crashed);

  std::optional<std::string> assign(int group) override;
  void complete(int group, std::string result) override;
  void fail(int group, Failure failure, const std::string& message) override;
  void tick() override;

  // Call one of these last. `finish` is for when no more work can start.
  ExitStatus finish();
  ExitStatus stop();
  void break_off();

 private:
  struct Leased {
    Unit unit;
    UnitContents contents;
  };

  Job& job(size_t index) const { return *workload_.entries()[index].job; }
  void open_ready_jobs();
  void open(size_t index, const Results* saved);
  void save_growth(size_t index, const Results& saved);
  void save(size_t index, std::vector<Block> results);
  void set_aside(const Leased& leased, const std::string& error);
  Digest identity_of(const Unit& unit) const;
  bool is_complete() const;

  Workload& workload_;
  RunStore& store_;
  Manifest manifest_;
  bool manifest_changed_ = true;
  bool study_changed_ = false;
  Scheduler scheduler_;
  CrashLog crash_log_;
  Progress progress_;
  std::map<size_t, Digest> opened_;  // each job's identity

  std::map<int, Leased> leased_;
  int failures_in_a_row_ = 0;
};

}  // namespace patchsweep
