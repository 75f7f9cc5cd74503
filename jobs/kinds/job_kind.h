#pragma once

#include <memory>
#include <span>

#include "jobs/kinds/request.h"
#include "jobs/plan/fingerprint.h"
#include "jobs/plan/item_plan.h"
#include "jobs/plan/job_model.h"

namespace patchsweep {

// Memory in terms that hold for any --tp.
struct Demand {
  int64_t key_tokens = 0;
  int64_t trace_tokens = 0;
  int64_t work_tokens = 0;
  int64_t logit_rows = 0;
  int64_t other_bytes = 0;

  int64_t bytes(const Footprint& footprint) const {
    return key_tokens * footprint.keys_per_token + trace_tokens * footprint.trace_per_token +
           work_tokens * footprint.work_per_token + logit_rows * footprint.logits_per_row + other_bytes;
  }
};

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
  virtual Load capacity(const BatchBudget& budget) const = 0;

  // The most that a unit of items like this one holds at once, and what each leaves in the cache.
  virtual Demand peak_demand(const ItemPlan& plan, const Load& capacity,
                             const Footprint& footprint) const = 0;
  virtual Demand cached_demand(const ItemPlan& plan) const {
    return {.key_tokens = plan.own_tokens(plan.cells[0])};
  }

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

class Engine;

Columns execute(const ScoreRequest& request, Engine& engine, const Tokenizer& tokenizer);
Columns execute(const GenerateRequest& request, Engine& engine, const Tokenizer& tokenizer);
Columns execute(const CaptureRequest& request, Engine& engine, const Tokenizer& tokenizer);
Columns execute(const PerplexityRequest& request, Engine& engine, const Tokenizer& tokenizer);

}  // namespace patchsweep
