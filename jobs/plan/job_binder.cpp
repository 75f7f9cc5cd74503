#include "jobs/plan/job_binder.h"

#include "jobs/models/model_bounds.h"

#include <algorithm>
#include <numeric>

#include "jobs/plan/fitted_sources.h"
#include "src/store/job_rows.h"
#include "src/weights/files/given_vectors.h"

namespace patchsweep::jobs {
namespace {

Row variables_in(const std::vector<const study::TextTemplate*>& texts) {
  std::set<std::string> names;
  for (const study::TextTemplate* text : texts)
    std::ranges::copy(text->variables(), std::inserter(names, names.end()));
  return {names.begin(), names.end()};
}

Row baseline_variables(const study::JobSpec& spec) {
  std::vector<const study::TextTemplate*> texts = spec.baseline_templates();
  for (const study::PromptTemplate& prompt : spec.prompts)
    std::ranges::copy(prompt.templates(), std::back_inserter(texts));
  return variables_in(texts);
}

// A header may differ from the study's spelling in case and spaces. It is exported as the study spells it.
void take_spelling(study::Axis& axis, const Row& names) {
  for (const std::string& name : names) {
    const std::optional<size_t> column = axis.table.find_loosely(name);
    if (column && std::ranges::count(names, axis.table.columns[*column]) == 0) axis.rename(*column, name);
  }
}

void inherit_numbering(study::Axis& axis, const Job& source) {
  for (const study::Axis& own : source.items().axes())
    axis.numbered.insert(own.numbered.begin(), own.numbered.end());
}

// The order of a study's keys must not move saved rows, so axes and columns keep the order they were saved
// in.
void keep_order(std::vector<study::Axis>& axes, const std::vector<store::AxisRecord>& saved) {
  const auto record_of = [&](const study::Axis& axis) {
    return std::ranges::find(saved, axis.name, &store::AxisRecord::name);
  };
  std::ranges::stable_sort(axes, {}, record_of);
  for (study::Axis& axis : axes) {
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

}  // namespace

JobBinder::JobBinder(const study::Study& study, const StudyModels& models, const BatchBudget& budget,
                     const store::Manifest* saved, FindJob find_job)
    : study_(study),
      models_(models),
      budget_(budget),
      find_job_(std::move(find_job)),
      tables_{study.seed, study.vocabulary},
      keeper_(study, saved) {
  tables_.count_tokens = [&model = models.at(study.model)](std::string_view text) {
    if (!model.encoder)
      throw InputError(
          "a chat API has no tokenizer to count a note's tokens with; remove prepare.max_tokens");
    return std::ssize(model.encoder->tokenizer().encode(text));
  };
}

const JobModel& JobBinder::runner_of(const study::JobSpec& spec) const {
  return models_.at(spec.own_model ? *spec.own_model : study_.model);
}

// A job that follows another has that job's cells, which that job's model has laid out.
const JobModel& JobBinder::reader_of(const study::JobSpec& spec) const {
  return runner_of(spec.follows ? *study_.find_job(spec.follows->job) : spec);
}

// A direction or a chosen layer means nothing in another model.
void JobBinder::check_patches_are_for_its_model(const study::JobSpec& spec) const {
  const auto check = [&](const std::string& job, const std::string& place) {
    if (&reader_of(*study_.find_job(job)) != &reader_of(spec))
      throw InputError("{}: '{}' runs on another model; give both jobs the same `model`", place, job);
  };
  for (const study::PatchSpec& patch : spec.patches) {
    for (const study::BestRule* rule : patch.best_rules()) check(rule->job, rule->place);
    for (const study::SourceSpec& source : patch.sources) {
      if (source.job) check(*source.job, source.place);
    }
  }
}

// No variable may have the name of an exported column. Another job's rows bring many such, as `layer`, and
// those that were not renamed go.
void JobBinder::check_names(study::Axis& axis, const study::AxisSpec& axis_spec,
                            const study::JobSpec& spec) const {
  // A job that follows another must be left with that job's variables.
  if (spec.follows) check_names(axis, axis_spec, *study_.find_job(spec.follows->job));
  for (const store::ColumnSpec& reserved : shape_of(spec, runner_of(spec)).exported()) {
    const std::optional<size_t> column = axis.table.find(reserved.name);
    if (!column) continue;
    if (!axis_spec.job) {
      throw InputError(
          "{0}: '{1}' is the name of an exported column, so no variable can have it; {2}", axis.place,
          reserved.name,
          axis.is_table ? fmt::format("add rename.{0} = \"my_{0}\"", reserved.name) : "rename it");
    }
    axis.table.columns.erase(axis.table.columns.begin() + *column);
    for (Row& row : axis.table.rows) row.erase(row.begin() + *column);
  }
  if (axis.table.columns.empty())
    throw InputError("{}: no column is left as a variable; rename those that you need", axis.place);
}

SourceInput JobBinder::load_source(const study::SourceSpec& source, const study::PatchSpec& patch,
                                   const JobModel& model, const store::Results* learned) {
  if (source.job) return fitted_source(find_job_(*source.job), source, patch, learned);
  SourceInput input;
  for (const study::SourcePrompts& term : source.terms) {
    std::vector<study::Axis>& own = input.axes.emplace_back();
    for (const study::AxisSpec& axis : term.axes)
      own.push_back(data::load_axis(axis, variables_in(term.templates()), tables_));
  }
  // A chat API has no vectors. The job's kind refuses a patch of one.
  if (source.file && model.encoder) {
    input.name = source.file->path.filename().string();
    const int width = width_in(reached_layers(patch, model.architecture.layers), patch.site,
                               model.architecture, source.place);
    input.given = {Sources::of_vectors(at_place(source.place, [&] {
      return weights::read_given_vectors(*source.file, model.architecture.layers, width);
    }))};
  }
  return input;
}

std::unique_ptr<Job> JobBinder::bind(const study::JobSpec& spec, const store::JobRecord* record,
                                     const AxisOfRows& axis_of_rows, const store::Results* learned) {
  check_patches_are_for_its_model(spec);
  const Row used = baseline_variables(spec);
  std::vector<study::Axis> axes;
  for (const study::AxisSpec& axis_spec : spec.axes) {
    study::Axis& axis = axes.emplace_back(axis_spec.job ? axis_of_rows(axis_spec)
                                                        : data::load_axis(axis_spec, used, tables_));
    if (axis_spec.path) take_spelling(axis, used);
    check_names(axis, axis_spec, spec);
    if (axis_spec.path) keeper_.sift(axis, axis_spec, spec);
    if (axis_spec.job) inherit_numbering(axis, find_job_(*axis_spec.job));
  }
  if (record != nullptr) keep_order(axes, record->axes);
  SourceInputs source_inputs;
  for (const study::PatchSpec& patch : spec.patches) {
    std::vector<SourceInput>& inputs = source_inputs.emplace_back();
    for (const study::SourceSpec& source : patch.sources)
      inputs.push_back(load_source(source, patch, reader_of(spec), learned));
  }
  return std::make_unique<Job>(spec, reader_of(spec), runner_of(spec),
                               study::Items(std::ssize(spec.prompts), std::move(axes)),
                               std::move(source_inputs), study_.seed, budget_);
}

data::PreparedTable columns_as_table(const Job& source) {
  Row visible;
  std::map<std::string, std::string> doubts;
  for (const study::Axis& axis : source.items().axes()) {
    std::ranges::copy_if(axis.saved_columns(), std::back_inserter(visible),
                         [&](const std::string& name) { return !axis.hidden.contains(name); });
    doubts.insert(axis.doubts.begin(), axis.doubts.end());
  }
  data::PreparedTable prepared;
  prepared.table.columns = names_of(source.shape().exported(visible));
  for (const auto& [name, doubt] : doubts) {
    if (const auto column = prepared.table.find(name))
      prepared.doubts[*column] = fmt::format("in the table of '{}', {}", source.spec().name, doubt);
  }
  return prepared;
}

data::PreparedTable rows_as_table(const Job& source, const store::Results& results, const SpanSet* known) {
  data::PreparedTable prepared = columns_as_table(source);
  const store::JobRows rows(results, source.spec().name);
  std::vector<const store::JobColumn*> columns;
  columns.reserve(prepared.table.columns.size());
  for (const std::string& name : prepared.table.columns) {
    columns.push_back(rows.find(name));
    if (columns.back() == nullptr)
      throw Error("the saved rows of '{}' have no column '{}'", source.spec().name, name);
  }
  rows.scan([&](const store::ResultRow& result) {
    const RowAddress address = result.address();
    const bool is_known = known == nullptr || !known->first_gap({address, {address.item, address.row + 1}});
    Row& row = prepared.table.rows.emplace_back();
    for (const store::JobColumn* column : columns)
      row.push_back(is_known || column->spec.role != store::ColumnRole::outcome
                        ? result.text(*column)
                        : std::string(data::unknown_outcome));
  });
  return prepared;
}

}  // namespace patchsweep::jobs
