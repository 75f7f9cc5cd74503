#include "src/store/manifest.h"

#include <fmt/ranges.h>

#include "src/io/json.h"

namespace patchsweep {

// Some runs of format 1 have no `per_unit`. Their units are one batch each, which is its default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BatchBudget, samples, tokens, bytes, per_unit)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelRecord, name, commit, family, dtype, layers, sha256, endpoint)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChoiceRecord, patch, selector, key, by, from, at, rule, layers, scale,
                                   window, score)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AxisRecord, name, is_table, origin, is_synthetic, columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobRecord, name, kind, model, prompts, answers, axes, items, patches,
                                   fingerprint, choices, has_operations, has_controls, is_paired,
                                   source_tables, revision)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchRecord, started, ranks, tp, threads, devices, hosts, budget,
                                   versions, notes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, sequence, study_file, study_text, overrides, presets,
                                   vocabulary_text, seed, planned_jobs, jobs, launches)

std::string ChoiceRecord::describe() const {
  const std::string value = key == "layers"   ? fmt::format("layer {}", fmt::join(layers, "+"))
                            : key == "scales" ? fmt::format("scale {}", scale)
                                              : fmt::format("window {}", window);
  return fmt::format("{} is the best of '{}' at {}, with a mean of {:.3g}", value, from, at, score);
}

const JobRecord* Manifest::find_job(std::string_view name) const {
  const auto found = std::ranges::find(jobs, name, &JobRecord::name);
  return found == jobs.end() ? nullptr : &*found;
}

// A file's name need not be UTF-8.
std::string Manifest::to_json() const {
  return Json(*this).dump(1, ' ', false, Json::error_handler_t::replace);
}

Manifest Manifest::from_json(std::string_view text) { return parse_json(text); }

}  // namespace patchsweep
