#pragma once

#include "jobs/kinds/job_kind.h"

namespace patchsweep::jobs {

// All that there is to a kind of job. Its file gives one of these, and kinds.cpp lists it.
struct KindDefinition {
  // On local weights, or through a chat API.
  struct Way {
    store::Schema columns;  // beside those that every job has
    std::unique_ptr<JobKind> (*make)(const JobSetting& job) = nullptr;

    // On a worker: the outcome columns for what `JobKind::work` gave, a row for each of the slices' rows.
    store::Columns (*execute)(std::string work, WorkerTools& tools) = nullptr;

    // For a kind whose columns depend on the job's keys.
    void (*add_columns)(const study::JobSpec& job, store::Schema& columns) = nullptr;
  };

  study::KindSyntax syntax;  // without `parse`, a study reaches the kind only through another one
  int32_t stored_id = 0;     // it is hashed into stored identities, so it must stay the same
  Way local;
  std::optional<Way> remote;
};

const KindDefinition& kind_named(std::string_view name);

// Throws if the job's kind cannot run on this model.
const KindDefinition::Way& way_to_run(const study::JobSpec& spec, const JobModel& runner);

// For reading a study.
std::vector<study::KindSyntax> job_syntaxes();

template <class Kind>
std::unique_ptr<JobKind> make_kind(const JobSetting& job) {
  return std::make_unique<Kind>(job);
}

// As it would follow the item's prompt, or a thought.
Tokens tokens_of_answer(const JobSetting& job, const ItemPlan& plan, const study::TextTemplate& answer);

// The refusal of something that a chat API cannot do.
InputError needs_weights(const study::JobSpec& spec, const JobModel& runner, std::string_view what);

}  // namespace patchsweep::jobs
