#pragma once

#include <memory>
#include <span>

#include "jobs/kinds/request.h"
#include "jobs/plan/fingerprint.h"
#include "jobs/plan/item_plan.h"
#include "jobs/plan/job_model.h"
#include "src/engine/engine.h"

namespace patchsweep {

using SourceAxes = std::vector<std::vector<std::vector<Axis>>>;  // [patch][term of its source]

// What a job's kind needs to know of the job.
struct JobSetting {
  const JobSpec& spec;
  const JobModel& model;   // reads the prompts
  const JobModel& runner;  // computes the job; only a perplexity job's is another
  const Items& items;
  const SourceAxes& source_axes;
  int64_t seed;
};

class Results;

// What sets the kinds of job apart on the master. Each kind's file also has its worker's side.
class JobKind {
 public:
  virtual ~JobKind() = default;

  // What progress counts, and how many rows make one.
  virtual std::string noun() const = 0;
  virtual int64_t rows_per_noun() const { return 1; }

  // A hash for each of the kind's own keys.
  virtual Fingerprint fingerprint() const = 0;

  // Called once the jobs that this one waits for are complete. Results cannot be read while a job runs.
  virtual void take_from(const Results&) {}

  struct Prepared {
    Digest identity;     // of the kind's part in a cell's outcomes
    int further_tokens;  // that the model reads after the prompt
  };

  // Fills in the kind's part of a plan, all but the groups.
  virtual Prepared prepare(ItemPlan& plan) const = 0;
  virtual std::vector<RowGroup> group_rows(const ItemPlan& plan) const = 0;
  virtual Load capacity(const BatchBudget& budget) const = 0;  // of one batch

  // Whether the job's prompts go through a local model, and what so many clean tokens then ask of a unit.
  virtual bool reads_prompts() const { return false; }
  virtual Load load_of_prompt(int64_t) const { return {}; }

  virtual MemoryNeed memory_needed(std::span<const Slice> slices, const MemoryQuestion& question) const = 0;

  // The worker answers with the outcome columns, a row for each of the slices' rows.
  virtual Request::Work request(std::span<const Slice> slices) const = 0;
  virtual Columns empty_outcomes() const = 0;

  // Appends what tells a cell's rows apart.
  virtual void label_row(Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const = 0;
};

std::unique_ptr<JobKind> make_kind(const ScoreSpec& spec, const JobSetting& job);
std::unique_ptr<JobKind> make_kind(const GenerateSpec& spec, const JobSetting& job);
std::unique_ptr<JobKind> make_kind(const CaptureSpec& spec, const JobSetting& job);
std::unique_ptr<JobKind> make_kind(const PerplexitySpec& spec, const JobSetting& job);

// For a job whose model is behind a chat API. Throws if the job asks what an API cannot give.
std::unique_ptr<JobKind> make_chat_kind(const JobSetting& job);

// What a worker computes a unit with.
struct LoadedModel {
  Engine engine;
  Tokenizer tokenizer;
};

Columns execute(const ScoreRequest& request, LoadedModel& model, const BatchBudget& budget);
Columns execute(const GenerateRequest& request, LoadedModel& model, const BatchBudget& budget);
Columns execute(const CaptureRequest& request, LoadedModel& model, const BatchBudget& budget);
Columns execute(const PerplexityRequest& request, LoadedModel& model, const BatchBudget& budget);

}  // namespace patchsweep
