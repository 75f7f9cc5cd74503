#include "src/store/schema.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

#include "src/base/strings.h"

namespace patchsweep {
namespace {

// Fills a table's first columns in turn, which is much faster than finding each by its name.
class LeadingColumns {
 public:
  explicit LeadingColumns(Columns& columns) : all_(columns.all) {}

  template <class Value>
  void push(const char* name, Value value) {
    if (next_ == all_.size()) all_.push_back({name, std::vector<Value>()});
    std::get<std::vector<Value>>(all_[next_++].values).push_back(std::move(value));
  }

  // A number for those who plot, and the whole set as text where there is more than one.
  void push_set(const char* name, const char* set_name, const std::vector<int>& numbers) {
    push<int32_t>(name, numbers.empty() ? -1 : numbers.front());
    push(set_name, numbers.size() > 1 ? format_set(numbers) : std::string());
  }

 private:
  std::vector<Column>& all_;
  size_t next_ = 0;
};

}  // namespace

void push_label(Columns& columns, const RowLabel& label) {
  LeadingColumns row(columns);
  row.push<int32_t>("item", label.address.item);
  row.push<int32_t>("item_row", label.address.row);
  row.push<int32_t>("origin_item", label.origin.item);
  row.push<int32_t>("origin_row", label.origin.row);
  row.push<int32_t>("prompt_index", label.prompt_index);
  row.push<int64_t>("cell", label.cell);
  row.push<int64_t>("baseline", label.baseline);
  row.push<int32_t>("patch", label.patch.value_or(-1));
  row.push("site", label.place.site);
  row.push_set("layer", "layer_set", label.place.layers);
  row.push_set("token", "token_set", label.place.tokens);
  row.push("token_text", label.place.token_text);
  row.push("token_role", label.place.token_role);
  row.push("token_variable", label.place.token_variable);
  row.push("scale", label.patch ? label.scale : std::numeric_limits<double>::quiet_NaN());
  row.push<int32_t>("window", label.patch ? label.window : -1);
  row.push("operation", label.operation);
  row.push("control", label.control);
  row.push<int32_t>("draw", label.draw.value_or(-1));
}

std::string storable(std::string_view text) { return replace_all(text, std::string(1, '\0'), "\uFFFD"); }

bool is_outcome(std::string_view column) {
  constexpr std::array outcomes{"logprob",       "rewrite_score", "text",       "n_tokens",
                                "finish",        "norm",          "activation", "perplexity",
                                "prompt_tokens", "served_by",     "fingerprint"};
  return std::ranges::find(outcomes, column) != outcomes.end();
}

std::vector<std::string> result_columns(const JobShape& job) {
  const auto& [kind, patches, is_remote, has_operations, has_controls] = job;
  std::vector<std::string> names{"site", "layer", "token", "token_text", "token_role", "scale", "window"};
  if (kind == "score") names.insert(names.end(), {"answer", "logprob", "rewrite_score"});
  if (kind == "generate") names.insert(names.end(), {"sample", "text", "n_tokens", "finish"});
  if (kind == "generate" && is_remote)
    names.insert(names.end(), {"prompt_tokens", "served_by", "fingerprint"});
  if (kind == "perplexity") names.insert(names.end(), {"sample", "n_tokens", "perplexity"});
  if (kind == "capture") {
    names.insert(names.end(), {"read_site", "read_layer", "read_token", "read_token_text", "read_token_role",
                               "norm", "row"});
  }
  if (has_operations) names.emplace_back("operation");
  if (has_controls) names.insert(names.end(), {"control", "draw"});
  if (patches > 1) names.emplace_back("patch");
  return names;
}

std::vector<std::string> reserved_names(const JobShape& job) {
  std::vector<std::string> names = result_columns(job);
  names.insert(names.end(), {"item", "prompt_index"});
  return names;
}

std::string axis_table_name(const std::string& job, const std::string& axis) { return job + "/vars/" + axis; }

Block block_of_axis(const std::string& job, const std::string& axis, const Table& table) {
  Block block{.table = axis_table_name(job, axis), .span = {{0, 0}, {1, 0}}};
  for (size_t column = 0; column < table.columns.size(); ++column) {
    std::vector<std::string> values;
    values.reserve(table.rows.size());
    for (const Row& row : table.rows) values.push_back(row[column]);
    block.columns.all.push_back({table.columns[column], std::move(values)});
  }
  return block;
}

Table table_of_axis(const Columns& columns) {
  Table table{.rows = std::vector<Row>(columns.rows())};
  for (const Column& column : columns.all) {
    table.columns.push_back(column.name);
    for (int64_t row = 0; row < columns.rows(); ++row) table.rows[row].push_back(column.text(row));
  }
  return table;
}

std::string format_set(const std::vector<int>& numbers) { return fmt::format("{}", fmt::join(numbers, "+")); }

std::vector<int> parse_set(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view part : split(text, '+')) {
    if (const auto number = parse_integer(part)) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

}  // namespace patchsweep
