#include "src/store/row_label.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "src/base/strings.h"

namespace patchsweep::store {
namespace {

// Fills a table's first columns in turn, which is much faster than finding each by its name.
class LeadingColumns {
 public:
  explicit LeadingColumns(Columns& columns) : all_(columns.all) {}

  template <class Value>
  void push(Field<Value> field, std::type_identity_t<Value> value) {
    if (next_ == all_.size()) all_.push_back({std::string(field.name), std::vector<Value>()});
    std::get<std::vector<Value>>(all_[next_++].values).push_back(std::move(value));
  }

  void push_set(Field<int32_t> first, Field<std::string> whole, const std::vector<int>& numbers) {
    push(first, numbers.empty() ? -1 : numbers.front());
    push(whole, numbers.size() > 1 ? format_set(numbers) : std::string());
  }

 private:
  std::vector<Column>& all_;
  size_t next_ = 0;
};

std::vector<int> stored_set(int32_t first, std::string_view whole) {
  if (whole.empty()) return {first};
  std::vector<int> numbers;
  for (const std::string_view part : split(whole, '+'))
    numbers.push_back(static_cast<int>(parse_integer(part).value()));
  return numbers;
}

}  // namespace

void push_label(Columns& columns, const RowLabel& label) {
  const bool is_baseline = label.arm == Arm::baseline;
  LeadingColumns row(columns);
  row.push(field::item, label.address.item);
  row.push(field::item_row, label.address.row);
  row.push(field::origin_item, label.origin.item);
  row.push(field::origin_row, label.origin.row);
  row.push(field::prompt_index, label.prompt_index);
  row.push(field::cell, label.cell);
  row.push(field::baseline, label.baseline);
  row.push(field::patch, is_baseline ? -1 : label.point.patch);
  row.push(field::site, label.site);
  row.push_set(field::layer, field::layer_set, label.point.layers);
  row.push_set(field::token, field::token_set, label.point.tokens);
  row.push(field::token_text, label.tokens.text);
  row.push(field::token_role, label.tokens.role);
  row.push(field::token_variable, label.tokens.variable);
  row.push(field::scale, is_baseline ? std::numeric_limits<double>::quiet_NaN() : label.point.scale);
  row.push(field::window, is_baseline ? -1 : label.point.window);
  row.push(field::operation, label.operation);
  row.push(field::control, control_name(label.arm));
  row.push(field::draw, label.arm == Arm::random_control ? label.draw : -1);
  if (label.has_heads) row.push_set(field::head, field::head_set, label.point.heads);
}

StoredLabels::StoredLabels(const Columns& columns)
    : items_(columns.get(field::item)),
      item_rows_(columns.get(field::item_row)),
      origin_items_(columns.get(field::origin_item)),
      origin_rows_(columns.get(field::origin_row)),
      cells_(columns.get(field::cell)),
      patches_(columns.get(field::patch)),
      layers_(columns.get(field::layer)),
      layer_sets_(columns.get(field::layer_set)),
      tokens_(columns.get(field::token)),
      token_sets_(columns.get(field::token_set)),
      scales_(columns.get(field::scale)),
      windows_(columns.get(field::window)),
      controls_(columns.get(field::control)) {
  if (columns.find(field::head.name) == nullptr) return;
  heads_ = &columns.get(field::head);
  head_sets_ = &columns.get(field::head_set);
}

Arm StoredLabels::arm(int64_t row) const {
  if (patches_[row] < 0) return Arm::baseline;
  if (controls_[row].empty()) return Arm::patched;
  return controls_[row] == control_name(Arm::self_control) ? Arm::self_control : Arm::random_control;
}

GridPoint StoredLabels::point(int64_t row) const {
  const bool has_heads = heads_ != nullptr && (*heads_)[row] >= 0;
  return {.layers = stored_set(layers_[row], layer_sets_[row]),
          .heads = has_heads ? stored_set((*heads_)[row], (*head_sets_)[row]) : std::vector<int>(),
          .scale = scales_[row],
          .window = windows_[row],
          .tokens = stored_set(tokens_[row], token_sets_[row]),
          .patch = patches_[row]};
}

int64_t StoredLabels::row_at(const RowAddress& address) const {
  const int64_t first = std::ranges::lower_bound(items_, address.item) - items_.begin();
  return first + address.row - item_rows_.at(first);
}

std::optional<Field<std::string>> set_column_of(std::string_view column) {
  if (column == field::layer.name) return field::layer_set;
  if (column == field::head.name) return field::head_set;
  if (column == field::token.name) return field::token_set;
  return std::nullopt;
}

std::string format_set(const std::vector<int>& numbers) { return fmt::format("{}", fmt::join(numbers, "+")); }

std::string storable(std::string_view text) { return replace_all(text, std::string(1, '\0'), "\uFFFD"); }

}  // namespace patchsweep::store
