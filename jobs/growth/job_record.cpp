#include "jobs/growth/job_record.h"

#include <fmt/ranges.h>

#include "jobs/models/model_bounds.h"
#include "jobs/plan/identities.h"
#include "src/measure/thoughts.h"
#include "src/store/axis_tables.h"
#include "src/store/given_vectors.h"

namespace patchsweep::jobs {
namespace {

// The hash is of the numbers that were read, so it tells whether another file would give the same results.
std::string origin_of_vectors(const VectorFile& file, const Source& given) {
  std::string origin = file.path.filename().string();
  if (file.tensor) origin += ", tensor " + *file.tensor;
  if (file.row) origin += fmt::format(", row {}", *file.row);
  return fmt::format("{}: {}, with the hash {}", origin, format_count(std::ssize(given.given), "vector"),
                     given.identity.hex());
}

void add_origins(const study::SourceSpec& source, const SourceInput& input,
                 std::vector<std::string>& origins) {
  if (source.file && !input.given.empty())
    origins.push_back(origin_of_vectors(*source.file, *input.given[0]));
  for (const std::vector<study::Axis>& axes : input.axes) {
    for (const study::Axis& axis : axes) {
      if (axis.is_table) origins.push_back(axis.origin);
    }
  }
}

std::vector<std::string> source_origins(const Job& job) {
  std::vector<std::string> origins;
  for (size_t patch = 0; patch < job.spec().patches.size(); ++patch) {
    const std::vector<study::SourceSpec>& sources = job.spec().patches[patch].sources;
    for (size_t source = 0; source < sources.size(); ++source)
      add_origins(sources[source], job.setting().source_inputs[patch][source], origins);
  }
  return origins;
}

void describe_sources(const Job& job, store::JobRecord& record) {
  for (size_t patch = 0; patch < job.spec().swept_patches().size(); ++patch) {
    std::set<std::string> names;
    for (const SourceInput& input : job.setting().source_inputs[patch]) names.insert(input.name);
    names.erase("");
    record.source_names.push_back(fmt::format("{}", fmt::join(names, " and ")));
    std::map<std::string, std::string>& swap = record.swaps.emplace_back();
    for (const study::SourceSpec& source : job.spec().patches[patch].sources) {
      for (const auto& [variable, text] : source.swap) swap[variable] = text.source;
    }
    if (!swap.empty()) record.prompt_variables = job.spec().prompt_variables();
  }
  record.source_tables = source_origins(job);
}

std::string describe_held(const study::PatchSpec& patch, const arch::Architecture& model) {
  const auto named = [](const char* noun, const study::Sweep<study::LayerSet>& sweep, const auto& listed) {
    return sweep.best ? fmt::format("the best {} of '{}'", noun, sweep.best->job)
                      : fmt::format("{} {}", noun, store::format_set(listed[0]));
  };
  const std::string site =
      patch.site == Site::head
          ? named("head", patch.heads, listed_heads(patch.heads, model, reached_layers(patch, model.layers)))
          : site_names.of(patch.site);
  return fmt::format("{} at {} in {}, on {}", operation_names.of(patch.operation), site,
                     named("layer", patch.layers, listed_layers(patch.layers, model.layers)),
                     patch.tokens[0].describe());
}

// True if the chat template opens a thought, so that each reply starts within it.
bool opens_thought(const Job& job) {
  if (job.spec().kind != "generate" || !job.setting().model.encoder || job.items().size() == 0) return false;
  const ItemPrompt first = job.planner().prompt_of(0);
  const text::EncodedPrompt& prompt = first.encoded();
  const auto prefill = std::ranges::find(prompt.pieces, text::EncodedPrompt::Part::prefill,
                                         &text::EncodedPrompt::Placed::part);
  const size_t end = prefill == prompt.pieces.end() ? prompt.text.size() : prefill->range.begin;
  return prompt.chat && measure::ends_by_opening_thought(std::string_view(prompt.text).substr(0, end));
}

// These tell the analysis which answers begin another, and which are the same to the model.
std::vector<Tokens> tokens_of_answers(const Job& job) {
  if (job.spec().kind != "score" || !job.setting().model.encoder) return {};
  const auto has_variable = [](const study::TextTemplate* answer) { return !answer->variables().empty(); };
  if (std::ranges::any_of(job.spec().own->templates(), has_variable)) return {};
  for (int64_t item = 0; item < job.items().size(); ++item) {
    try {
      ItemPlan plan{.item = item};
      plan.text.emplace(job.planner().prompt_of(item));
      job.kind().prepare(plan);
      return plan.answers;
    } catch (const InputError&) {
      continue;  // The run sets this item aside, and says why.
    }
  }
  return {};
}

}  // namespace

store::JobRecord record_of(const Job& job) {
  const study::JobSpec& spec = job.spec();
  store::JobRecord record{.name = spec.name,
                          .kind = spec.kind,
                          .model = job.setting().runner.record,
                          .prompts = sources_of(spec.prompts),
                          .answer_tokens = tokens_of_answers(job),
                          .items = job.items().size(),
                          .patches = job.shape().patches,
                          .choices = job.choices(),
                          .has_operations = job.shape().has_operations,
                          .has_controls = job.shape().has_controls,
                          .opens_thought = opens_thought(job),
                          .columns = job.shape().own,
                          .has_heads = job.shape().has_heads,
                          .results_version = store::results_version};
  for (const auto& [part, digest] : fingerprint_of(job.setting(), job.kind()))
    record.fingerprint.emplace(part.id, digest.hex());
  for (const study::PatchSpec& patch : spec.held_patches())
    record.held.push_back(describe_held(patch, job.setting().model.architecture));
  for (const study::PatchSpec& patch : spec.swept_patches()) {
    std::vector<std::string>& starts = record.onward_from.emplace_back();
    for (const study::TokenSelector& selector : patch.tokens) {
      if (selector.kind == study::TokenSelector::Kind::onward)
        starts.push_back(selector.members[0].describe());
    }
  }
  job.kind().describe(record);
  for (const study::Axis& axis : job.items().axes()) {
    record.axes.push_back({.name = axis.name,
                           .is_table = axis.is_table,
                           .origin = axis.origin,
                           .is_synthetic = axis.is_synthetic,
                           .columns = axis.saved_columns(),
                           .numbered = {axis.numbered.begin(), axis.numbered.end()},
                           .sha256 = axis.sha256});
  }
  describe_sources(job, record);
  return record;
}

std::vector<std::string> table_origins(const Job& job) {
  std::vector<std::string> origins;
  for (const study::Axis& axis : job.items().axes()) {
    if (!axis.origin.empty()) origins.push_back(axis.origin);
  }
  for (const std::string& origin : source_origins(job)) {
    if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
  }
  return origins;
}

std::vector<store::Block> input_blocks_of(const Job& job) {
  std::vector<store::Block> blocks;
  for (const study::Axis& axis : job.items().axes())
    blocks.push_back(store::block_of_axis(job.spec().name, axis.name, axis.saved_table()));
  for (size_t patch = 0; patch < job.spec().patches.size(); ++patch) {
    const std::vector<SourceInput>& inputs = job.setting().source_inputs[patch];
    for (size_t source = 0; source < inputs.size(); ++source) {
      if (job.spec().patches[patch].sources[source].file)
        blocks.push_back(
            store::block_of_given({job.spec().name, patch, source}, inputs[source].given.at(0)->given));
    }
  }
  return blocks;
}

std::vector<std::string> changes_since(const Job& job, const store::JobRecord& saved) {
  std::vector<std::string> changed;
  bool can_grow = true;
  const Fingerprint now = fingerprint_of(job.setting(), job.kind());
  const auto note_change = [&](const FingerprintPart& part) {
    changed.emplace_back(part.wording);
    can_grow = can_grow && part.can_grow;
  };
  for (const FingerprintPart& part : fingerprint_part::optional) {
    if (now.contains(part) != saved.fingerprint.contains(std::string(part.id))) note_change(part);
  }
  for (const auto& [part, digest] : now) {
    const auto before = saved.fingerprint.find(std::string(part.id));
    if (before != saved.fingerprint.end() && before->second != digest.hex()) note_change(part);
  }
  if (!can_grow) refuse_change(job, changed, "");
  return changed;
}

void check_can_add_to(const Job& job, const store::JobRecord& saved) {
  if (saved.results_version == store::results_version) return;
  throw RefusedChange(
      "{}: another release of patchsweep began this job, and this one may compute it differently, so it adds "
      "nothing to it. The saved results are untouched, and can still be reported and exported. Add --redo {} "
      "to compute the job again, or choose another --out",
      job.spec().place, job.spec().name);
}

void check_one_model(const study::Study& study, const JobModel& model, const store::Manifest& saved) {
  std::vector<store::JobRecord> others;
  for (const store::JobRecord& job : saved.jobs) {
    const auto has = [&](const FingerprintPart& part, const Digest& digest) {
      const auto found = job.fingerprint.find(std::string(part.id));
      return found == job.fingerprint.end() || found->second == digest.hex();
    };
    const bool is_same_model = has(fingerprint_part::model, model.identity.of_results) &&
                               has(fingerprint_part::chat_template, model.identity.of_chat);
    if (study.find_job(job.name) == nullptr && !is_same_model) others.push_back(job);
  }
  if (others.empty()) return;
  throw RefusedChange(
      "the run folder holds results of {}, and this study has another model, dtype or chat template. They "
      "are untouched; choose another --out, or add --redo {} to set them aside",
      others.front().model.name, fmt::join(names_of(others), " --redo "));
}

void refuse_change(const Job& job, const std::vector<std::string>& changed, const std::string& loss) {
  const bool has_doubts =
      std::ranges::any_of(job.items().axes(), [](const study::Axis& axis) { return !axis.doubts.empty(); });
  throw RefusedChange(
      "{}: the run folder holds results of this job from before a change to its {}{}. They are untouched; "
      "undo the change, give the job a new name, choose another --out, or add --redo {} to compute it "
      "again{}",
      job.spec().place, fmt::join(changed, " and its "), loss.empty() ? "" : ", and " + loss, job.spec().name,
      has_doubts
          ? ". If the table is unchanged, say how its ambiguous columns were read, with `decimal` or `dates`"
          : "");
}

}  // namespace patchsweep::jobs
