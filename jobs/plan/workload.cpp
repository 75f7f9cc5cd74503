#include "jobs/plan/workload.h"

#include <algorithm>

#include <numeric>
#include <utility>
#include "jobs/plan/best.h"
#include "jobs/plan/job_record.h"
#include "src/base/log.h"
#include "src/store/job_rows.h"

namespace patchsweep {
namespace {

// Another job's rows bring columns such as `layer`, which this job exports too. Those that were not renamed
// go.
void check_names(Axis& axis, const std::vector<std::string>& reserved, bool drops_reserved) {
  for (const std::string& name : reserved) {
    const std::optional<size_t> column = axis.table.find(name);
    if (!column) continue;
    if (!drops_reserved) {
      throw InputError("{0}: '{1}' is the name of an exported column, so no variable can have it; {2}",
                       axis.place, name,
                       axis.is_table ? fmt::format("add rename.{0} = \"my_{0}\"", name) : "rename it");
    }
    axis.table.columns.erase(axis.table.columns.begin() + *column);
    for (Row& row : axis.table.rows) row.erase(row.begin() + *column);
  }
  if (axis.table.columns.empty())
    throw InputError("{}: no column is left as a variable; rename those that you need", axis.place);
}

// A header may differ from the study's spelling in case and spaces. It is exported as the study spells it.
void take_spelling(Axis& axis, const JobSpec& spec) {
  std::vector<const TextTemplate*> texts = spec.baseline_templates();
  for (const TextTemplate& prompt : spec.prompts) texts.push_back(&prompt);
  std::set<std::string> names;
  for (const TextTemplate* text : texts)
    std::ranges::copy(text->variables(), std::inserter(names, names.end()));
  for (const std::string& name : names) {
    const std::optional<size_t> column = axis.table.find_loosely(name);
    if (!column || names.contains(axis.table.columns[*column])) continue;
    const std::string before = std::exchange(axis.table.columns[*column], name);
    if (axis.hidden.erase(before) > 0) axis.hidden.insert(name);
    if (const auto text = axis.missing.extract(before)) axis.missing[name] = text.mapped();
  }
}

// The order of a study's keys must not move saved rows, so axes and columns keep the order they were saved
// in.
void keep_order(std::vector<Axis>& axes, const std::vector<AxisRecord>& saved) {
  const auto record_of = [&](const Axis& axis) {
    return std::ranges::find(saved, axis.name, &AxisRecord::name);
  };
  std::ranges::stable_sort(axes, {}, record_of);
  for (Axis& axis : axes) {
    if (record_of(axis) == saved.end() || record_of(axis)->columns == axis.table.columns) continue;
    std::vector<size_t> order(axis.table.columns.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t column) {
      return std::ranges::find(record_of(axis)->columns, axis.table.columns[column]);
    });
    const auto reorder = [&](Row& row) {
      Row ordered;
      for (const size_t column : order) ordered.push_back(std::move(row[column]));
      row = std::move(ordered);
    };
    reorder(axis.table.columns);
    std::ranges::for_each(axis.table.rows, reorder);
  }
}

void check_contrast(const AnalysisSpec& analysis, const Job& job) {
  const auto& [variable, values] = *analysis.contrast;
  for (const Axis& axis : job.items().axes()) {
    const std::optional<size_t> column = axis.table.find_loosely(variable);
    if (!column || axis.is_table) continue;
    std::vector<std::string> known;
    known.reserve(axis.table.rows.size());
    for (const Row& row : axis.table.rows) known.push_back(row[*column]);
    for (const std::string& value : values) {
      if (std::ranges::count(known, value) == 0)
        throw InputError("{}: in '{}', {} is never '{}'; {}", analysis.place, job.spec().name, variable,
                         value, suggest(value, known));
    }
  }
}

bool takes_rows(const JobSpec& spec) {
  return std::ranges::any_of(spec.axes, [](const AxisSpec& axis) { return axis.job().has_value(); });
}

}  // namespace

Workload::Workload(const Study& study, const StudyModels& models, const BatchBudget& budget,
                   const Results* saved)
    : study_(study),
      models_(models),
      model_(models.at(study.model)),
      tables_{study.seed, study.vocabulary,
              [this](std::string_view text) {
                if (!model_.encoder)
                  throw InputError(
                      "a chat API has no tokenizer to count a note's tokens with; remove prepare.max_tokens");
                return std::ssize(model_.encoder->tokenizer().encode(text));
              }},
      budget_(budget) {
  const auto is_complete = [&](const JobSpec::Dependency& needed) {
    const JobRecord* record = saved == nullptr ? nullptr : saved->manifest().find_job(needed.job);
    const Entry& other = entries_[index_of(needed.job)];
    return record != nullptr && saved->is_complete(*record) && other.is_ready && !other.growth;
  };
  for (const JobSpec& spec : study.jobs) {
    Entry& entry = entries_.emplace_back();
    if (std::ranges::all_of(spec.dependencies(), is_complete)) {
      make_ready(entries_.size() - 1, saved);
      continue;
    }
    const JobRecord* record = saved == nullptr ? nullptr : saved->manifest().find_job(spec.name);
    entry.job = bind(spec, nullptr, record);
    entry.awaits_rows = takes_rows(spec);
    if (record != nullptr) {
      changes_since(*entry.job, *record);
      entry.saved_rows = saved->saved_rows(spec.name);
    }
    check_ahead(entry);
  }
  for (const AnalysisSpec& analysis : study.analyses) check_columns(analysis);
  if (!model_.encoder) return;
  const auto& chat_template = model_.encoder->chat_template();
  const auto folds_system = [](const JobSpec& spec) { return spec.system && spec.chat.value_or(true); };
  if (chat_template && !chat_template->keeps_system_message() &&
      std::ranges::any_of(study.jobs, folds_system)) {
    log_warning(
        "this model's chat template refuses or drops a system message, so `system` is put at the start of "
        "the user's turn");
  }
}

size_t Workload::index_of(const std::string& job) const { return study_.find_job(job) - study_.jobs.data(); }

void Workload::check_ahead(Entry& entry) const {
  if (entry.awaits_rows) return;
  const auto is_unknown = [&](const JobSpec::Dependency& needed) {
    return entries_[index_of(needed.job)].awaits_rows;
  };
  if (std::ranges::none_of(entry.job->spec().dependencies(), is_unknown)) {
    entry.job->set_choices(
        foresee_best(*entry.job, std::bind_front(&Workload::job_named, this), study_.vocabulary));
  }
  entry.survey = survey(*entry.job, {});
}

void Workload::check_columns(const AnalysisSpec& analysis) const {
  for (const std::string& name : analysis.all_jobs()) {
    if (study_.find_job(name) == nullptr) continue;  // on demand, and not needed
    const Job& job = job_named(name);
    Table known{.columns = reserved_names(shape_of(job.spec(), model_))};
    for (const Axis& axis : job.items().axes())
      std::ranges::copy(axis.table.columns, std::back_inserter(known.columns));
    for (const std::string& column : analysis.columns_used()) analysis.find_column(known, column, name);
    if (analysis.contrast) check_contrast(analysis, job);
  }
}

// A choice that results rest on stays, even if the job that it was made from has grown since.
std::vector<ChoiceRecord> Workload::choose(const Job& job, const Results& results,
                                           const JobRecord* record) const {
  std::vector<ChoiceRecord> choices =
      choose_best(job, std::bind_front(&Workload::job_named, this), study_.vocabulary, results);
  if (record == nullptr) return choices;
  const auto question = [](const ChoiceRecord& each) {
    return std::tie(each.patch, each.at, each.key, each.by, each.rule);
  };
  const auto answer = [](const ChoiceRecord& each) { return std::tie(each.layers, each.scale, each.window); };
  for (ChoiceRecord& choice : choices) {
    const auto saved = std::ranges::find(record->choices, question(choice), question);
    if (saved == record->choices.end()) continue;
    if (answer(*saved) != answer(choice))
      log_warning("{}: now {}, but the saved choice stays; give the job a new name to choose again",
                  job.spec().name, choice.describe());
    const int selector = choice.selector;
    choice = *saved;
    choice.selector = selector;
  }
  return choices;
}

void Workload::make_ready(size_t index, const Results* results) {
  Entry& entry = entries_[index];
  const JobSpec& spec = study_.jobs[index];
  const JobRecord* record = results == nullptr ? nullptr : results->manifest().find_job(spec.name);
  const bool has_waited = entry.job != nullptr;
  if (!has_waited || entry.awaits_rows) entry.job = bind(spec, results, record);
  const auto changed = record == nullptr ? std::vector<std::string>() : changes_since(*entry.job, *record);
  if (record != nullptr && changed.empty() && !has_waited) {
    entry.job->set_choices(record->choices);
  } else if (results != nullptr) {
    entry.job->set_choices(choose(*entry.job, *results, record));
  }
  if (!changed.empty()) {
    entry.growth = std::make_unique<Growth>(*entry.job, *results, changed);
    std::tie(entry.saved_spans, entry.saved_rows) = std::pair(entry.growth->spans(), entry.growth->rows());
  } else if (record != nullptr) {
    std::tie(entry.saved_spans, entry.saved_rows) =
        std::pair(results->saved_spans(spec.name), results->saved_rows(spec.name));
  }
  if (!entry.saved_spans.first_gap({{0, 0}, {entry.job->items().size(), 0}})) {
    entry.survey = {.is_exact = true, .rows = entry.saved_rows};
  } else {
    if (results != nullptr) entry.job->take_from(*results);
    entry.survey = survey(*entry.job, entry.saved_spans);
  }
  entry.is_ready = true;
  entry.awaits_rows = false;
}

// Without results, the right columns and one empty row.
Table Workload::rows_of(const std::string& source, const Results* results) const {
  const Job& job = job_named(source);
  Table table{.columns = {"item", "prompt_index"}};
  for (const Axis& axis : job.items().axes()) {
    // A hidden column stays out of every prompt, also of a later job's.
    std::ranges::copy_if(axis.table.columns, std::back_inserter(table.columns),
                         [&](const std::string& name) { return !axis.hidden.contains(name); });
  }
  std::ranges::copy(result_columns(shape_of(job.spec(), model_)), std::back_inserter(table.columns));
  if (results == nullptr) {
    table.rows.emplace_back(table.columns.size());
  } else {
    JobRows(*results, source).scan(table.columns, [&](const Row& row) { table.rows.push_back(row); });
  }
  return table;
}

std::unique_ptr<Job> Workload::bind(const JobSpec& spec, const Results* results, const JobRecord* record) {
  std::vector<Axis> axes;
  for (const AxisSpec& axis : spec.axes) {
    if (!axis.job()) {
      axes.push_back(axis.load(tables_));
      if (axes.back().is_table) take_spelling(axes.back(), spec);
    } else {
      Table rows = rows_of(*axis.job(), results);
      axes.push_back(results == nullptr ? axis.shape_columns(std::move(rows), tables_)
                                        : axis.shape({std::move(rows)}, tables_));
    }
    // A perplexity job must be left with the variables of the job whose prompts it has.
    const auto* perplexity = std::get_if<PerplexitySpec>(&spec.kind);
    if (perplexity != nullptr)
      check_names(axes.back(), reserved_names(shape_of(*study_.find_job(perplexity->of), model_)),
                  axis.job().has_value());
    check_names(axes.back(), reserved_names(shape_of(spec, model_)), axis.job().has_value());
  }
  if (record != nullptr) keep_order(axes, record->axes);
  SourceAxes source_axes;
  for (const PatchSpec& patch : spec.patches) {
    source_axes.emplace_back();
    for (const SourcePrompts& term : patch.source.terms) {
      std::vector<Axis>& own = source_axes.back().emplace_back();
      for (const AxisSpec& axis : term.axes) own.push_back(axis.load(tables_));
    }
  }
  return std::make_unique<Job>(
      spec, model_, spec.own_model() == nullptr ? model_ : models_.at(*spec.own_model()),
      Items(std::ssize(spec.prompts), std::move(axes)), std::move(source_axes), study_.seed, budget_);
}

}  // namespace patchsweep
