#include "src/counterfactual/saved_audit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/store/results.h"

namespace patchsweep::counterfactual {
namespace {

// The folder may also hold the jobs of a study that the user has run into it.
bool is_written_by_the_command(const store::JobRecord& job) {
  return job.axes.size() == 1 && job.axes[0].name == "cases" &&
         job.axes[0].origin.starts_with(job.name + ".jsonl:") &&
         std::ranges::count(job.axes[0].columns, "case_id") > 0;
}

SavedJob describe_saved(const store::JobRecord& job, const store::Results& results) {
  SavedJob saved{.name = job.name, .table = fmt::format("cases/{}.jsonl", job.name)};
  if (job.kind == "score") saved.has_thoughts = job.thoughts > 0;
  const Row& columns = job.axes[0].columns;
  if (std::ranges::count(columns, "wording") > 0) {
    const std::string crossed = replace_all(job.name, "-by-", ":");
    const bool is_one = std::ranges::count(columns, job.name) > 0;
    for (const std::string_view name : split(is_one ? job.name : crossed, ':'))
      saved.attributes.emplace_back(name);
  }
  for (const store::BlockSource& block : results.blocks(store::axis_table_name(job.name, "cases"))) {
    const Table table = store::table_of_axis(block.read());
    if (const std::optional<size_t> cluster = table.find("cluster")) {
      for (const Row& row : table.rows) saved.clusters.insert(row[*cluster]);
    }
  }
  return saved;
}

}  // namespace

std::vector<SavedJob> saved_jobs_of_audit(const fs::path& folder) {
  if (store::result_files_of(folder).empty()) return {};
  try {
    const store::Results results(folder);
    std::vector<SavedJob> saved;
    for (const store::JobRecord& job : results.manifest().jobs) {
      if (is_written_by_the_command(job)) saved.push_back(describe_saved(job, results));
    }
    return saved;
  } catch (const Damaged&) {
    return {};  // The run repairs the folder before its last check, which reads these again.
  }
}

Row with_saved_comparisons(const Row& vary, const std::vector<Attribute>& known,
                           const std::vector<SavedJob>& saved, const Row& redo) {
  const std::vector<Comparison> asked = comparisons_of(vary, known);
  const auto is_known = [&](const std::string& name) {
    return std::ranges::any_of(known, [&](const Attribute& each) { return each.is_called(name); });
  };
  Row kept;
  for (const SavedJob& job : saved) {
    if (job.attributes.empty() || !std::ranges::all_of(job.attributes, is_known)) continue;
    if (std::ranges::count(asked, job.name, &Comparison::name) > 0 || std::ranges::count(redo, job.name) > 0)
      continue;
    log_info("the folder has results for {0}, so the audit keeps it; --redo {0} would set them aside",
             job.name);
    kept.push_back(fmt::format("{}", fmt::join(job.attributes, ":")));
  }
  return joined(kept, vary);
}

void keep_names_of_patients(CaseTable& table, const std::vector<SavedJob>& saved) {
  if (table.patient_column.empty()) return;
  std::map<std::string, std::string> saved_names;  // by today's
  for (const Case& each : table.cases) {
    if (std::ranges::any_of(saved, [&](const SavedJob& job) { return job.clusters.contains(each.id); }))
      saved_names.try_emplace(each.cluster, each.id);
  }
  for (Case& each : table.cases) {
    if (const auto name = saved_names.find(each.cluster); name != saved_names.end())
      each.cluster = name->second;
  }
}

void check_none_is_dropped(const std::vector<SavedJob>& saved, const Row& files, const Row& redo) {
  for (const SavedJob& job : saved) {
    if (std::ranges::count(files, job.table) > 0 || std::ranges::count(redo, job.name) > 0) continue;
    throw InputError(
        "the run folder holds results for {0}, which this audit does not have. They are untouched; {1}choose "
        "another --out, or add --redo {0} to set them aside",
        job.name, job.attributes.empty() ? "" : "give its --groups again, ");
  }
}

}  // namespace patchsweep::counterfactual
