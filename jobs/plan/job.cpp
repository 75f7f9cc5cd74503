#include "jobs/plan/job.h"

#include <algorithm>
#include <limits>

namespace patchsweep {
namespace {

struct Weighed {
  Load load;
  int64_t steps = 0;
};

Weighed weigh(const std::vector<Slice>& slices) {
  Weighed total;
  for (auto slice = slices.begin(); slice != slices.end();) {
    const ItemPlan& plan = *slice->plan;
    const int64_t begin = slice->cell_index * plan.rows_per_cell + slice->first;
    int64_t end = begin;
    for (; slice != slices.end() && slice->plan.get() == &plan; ++slice) end += slice->count;
    int64_t group_begin = 0;
    for (const RowGroup& group : plan.groups) {
      const int64_t steps =
          (std::min(end, group_begin + group.rows()) - std::max(begin, group_begin)) / group.rows_per_step;
      if (steps > 0) total = {total.load + group.fixed + group.per_step * steps, total.steps + steps};
      group_begin += group.rows();
    }
  }
  return total;
}

}  // namespace

JobShape shape_of(const JobSpec& spec, const JobModel& model) {
  JobShape shape{job_kinds.of(spec.kind_name()), static_cast<int>(spec.patches.size()),
                 model.endpoint.has_value()};
  for (const PatchSpec& patch : spec.patches) {
    shape.has_operations = shape.has_operations || patch.operation != Operation::replace;
    shape.has_controls = shape.has_controls || patch.has_self_control || patch.random_vectors > 0;
  }
  return shape;
}

Job::Job(const JobSpec& spec, const JobModel& model, const JobModel& runner, Items items,
         SourceAxes source_axes, int64_t seed, const BatchBudget& budget)
    : items_(std::move(items)),
      source_axes_(std::move(source_axes)),
      setting_{spec, model, runner, items_, source_axes_, seed},
      kind_(runner.endpoint
                ? make_chat_kind(setting_)
                : std::visit([&](const auto& own) { return make_kind(own, setting_); }, spec.kind)),
      planner_(setting_, *kind_),
      capacity_(kind_->capacity(budget)),
      cache_bytes_(cache_bytes_of(budget)) {}

void Job::set_choices(std::vector<ChoiceRecord> choices) {
  choices_ = std::move(choices);
  planner_.set_choices(choices_);
  plans_.clear();
}

std::shared_ptr<const ItemPlan> Job::plan(int64_t item) {
  if (const auto found = plans_.find(item); found != plans_.end()) return found->second;
  return plans_[item] = std::make_shared<const ItemPlan>(planner_.plan(item));
}

void Job::forget_plans_but(int64_t item) {
  std::erase_if(plans_, [&](const auto& entry) { return entry.first != item; });
}

Span Job::cut(const Span& gap) {
  forget_plans_but(gap.begin.item);
  static const std::vector<RowGroup> alone{{.fixed = {std::numeric_limits<int32_t>::max(), 0}}};
  return cut_unit(gap, capacity_, [&](int64_t item) -> const std::vector<RowGroup>& {
    try {
      return plan(item)->groups;
    } catch (const InputError&) {
      return alone;
    }
  });
}

std::vector<Slice> Job::slices(const Span& unit) {
  std::vector<Slice> found;
  for (RowAddress at = unit.begin; at < unit.end; at = {at.item + 1, 0}) {
    const std::shared_ptr<const ItemPlan> item = plan(at.item);
    const int64_t end = at.item == unit.end.item ? unit.end.row : item->rows();
    for (; at.row < end; at.row += found.back().count) {
      const int64_t first = at.row % item->rows_per_cell;
      found.push_back(
          {item, at.row / item->rows_per_cell, first, std::min(item->rows_per_cell - first, end - at.row)});
    }
  }
  return found;
}

int64_t Job::work_of(const std::vector<Slice>& slices) { return weigh(slices).load.count; }

bool Job::shrink_below(const std::vector<Slice>& slices) {
  const auto [load, steps] = weigh(slices);
  if (steps == 1 || (load.count <= 1 && load.bytes == 0)) return false;
  capacity_ = {std::min(capacity_.count, std::max<int64_t>(1, load.count / 2)),
               std::min(capacity_.bytes, load.bytes / 2)};
  return true;
}

Request Job::request(const std::vector<Slice>& slices) const {
  std::vector<Slice> computed = slices;
  std::erase_if(computed, [](const Slice& slice) { return slice.cell().is_copy; });
  return {{setting_.runner.location.folder, setting_.runner.dtype, cache_bytes_}, kind_->request(computed)};
}

Block Job::block(const Span& unit, const std::vector<Slice>& slices, const Columns& outcomes) const {
  Block block{.table = spec().name, .span = unit};
  std::vector<int64_t> computed_rows;
  RowLabel label;
  const Slice* previous = nullptr;
  for (const Slice& slice : slices) {
    const ItemPlan& plan = *slice.plan;
    const Cell& cell = slice.cell();
    // Neighbours in a grid differ only in their layers, and naming their tokens again would be slow.
    if (previous == nullptr || previous->plan != slice.plan || previous->cell().patch != cell.patch ||
        previous->cell().target != cell.target)
      label.place =
          cell.patch ? plan.text->label(plan.patches[*cell.patch].site, {}, cell.target) : PlaceLabel();
    previous = &slice;
    label.place.layers = cell.layers;
    label.prompt_index = items_.prompt_of(plan.item);
    label.cell = static_cast<int64_t>(cell.identity.low);
    label.baseline = static_cast<int64_t>(plan.cells[0].identity.low);
    label.operation = cell.patch ? operation_names.of(plan.patches[*cell.patch].operation) : "";
    label.control = cell.control ? control_names.of(*cell.control) : "";
    label.draw = cell.control == Control::random ? std::optional(cell.draw) : std::nullopt;
    std::tie(label.patch, label.scale, label.window) = std::tie(cell.patch, cell.scale, cell.window);
    for (int64_t row = slice.first; row < slice.first + slice.count; ++row) {
      if (!cell.is_copy) computed_rows.push_back(block.columns.rows());
      label.address = {plan.item, slice.cell_index * plan.rows_per_cell + row};
      label.origin = {cell.origin_item, cell.origin_cell * plan.rows_per_cell + row};
      push_label(block.columns, label);
      kind_->label_row(block.columns, plan, row);
    }
  }
  if (outcomes.rows() != std::ssize(computed_rows))
    throw Error("a worker returned {} rows for {}", outcomes.rows(), computed_rows.size());
  for (Column& column : kind_->empty_outcomes().all) {
    column.resize(block.columns.rows());
    const Column* computed = outcomes.find(column.name);
    for (int64_t i = 0; i < std::ssize(computed_rows); ++i) column.copy_row(computed_rows[i], *computed, i);
    block.columns.all.push_back(std::move(column));
  }
  return block;
}

}  // namespace patchsweep
