#pragma once

#include "jobs/kinds/kinds.h"
#include "jobs/run/study_coordinator.h"
#include "src/base/strings.h"
#include "src/base/wire.h"
#include "tests/support/scratch_folder.h"

namespace patchsweep {

// A study on the tiny model of the kept run folders, which has 2 layers. It runs through the real planner and
// store, but a test makes up its outcomes.
class ScratchStudy {
 public:
  ScratchStudy() {
    const fs::path packed = fs::path(PATCHSWEEP_SOURCE_DIR) / "tests/data/formats/1/resumable/model";
    fs::create_directory(folder() / "model");
    for (const auto& entry : fs::directory_iterator(packed))
      write("model" / entry.path().stem(), io::read_file(entry.path()));
  }

  const fs::path& folder() const { return folder_.path(); }
  fs::path out() const { return folder() / "out"; }
  void write(const fs::path& name, std::string_view text) const {
    io::real_disk().replace(folder() / name, text);
  }

  // Reads a study, and checks it against what has been run so far.
  jobs::Workload& plan(const std::string& text, const std::vector<std::string>& overrides = {}) {
    write("study.toml", "model.name = 'model'\n" + text);
    workload_.reset();
    study_ =
        study::read_study({.file = folder() / "study.toml", .overrides = overrides}, jobs::job_syntaxes());
    models_.emplace(*study_, jobs::Hardware(), false);
    saved_.reset();
    if (fs::exists(out())) saved_.emplace(out());
    return workload_.emplace(*study_, *models_, BatchBudget{16, 512, 1 << 30}, saved_ ? &*saved_ : nullptr);
  }

  // Runs what was planned. `fill` gets a unit's outcome columns, at their length, to write values into.
  void run(const std::function<void(store::Columns&)>& fill = [](store::Columns&) {}) {
    store::RunStore store(out());
    jobs::StudyCoordinator coordinator(*workload_, store, saved_ ? &*saved_ : nullptr, {}, false);
    saved_.reset();
    while (std::optional<std::string> bytes = coordinator.assign(0)) {
      const auto request = from_wire<jobs::Request>(std::move(*bytes));
      const store::JobShape shape{jobs::kind_named(request.kind).local.columns};
      store::Columns outcomes = shape.empty_outcomes(models_->at(study_->model).architecture.hidden);
      for (store::Column& column : outcomes.all) column.resize(request.rows);
      fill(outcomes);
      coordinator.complete(0, to_wire(outcomes));
    }
    coordinator.finish();
  }

 private:
  ScratchFolder folder_;
  std::optional<study::Study> study_;
  std::optional<jobs::StudyModels> models_;
  std::optional<store::Results> saved_;
  std::optional<jobs::Workload> workload_;
};

// Gives a column these values in turn, over all the units of a run.
template <class Value>
std::function<void(store::Columns&)> in_turn(store::Field<Value> field, std::vector<Value> values) {
  return [field, values, next = size_t{0}](store::Columns& outcomes) mutable {
    for (store::Column& column : outcomes.all) {
      if (column.name != field.name) continue;
      for (Value& value : std::get<std::vector<Value>>(column.values)) value = values[next++ % values.size()];
    }
  };
}

}  // namespace patchsweep
