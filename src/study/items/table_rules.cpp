#include "src/study/items/table_rules.h"

#include <algorithm>
#include <limits>

#include "src/base/random.h"
#include "src/base/strings.h"

namespace patchsweep {

size_t column_named(const Table& table, const std::string& name, const Setting& where) {
  const auto column = table.find_loosely(name);
  if (!column) where.fail("the table has no column '{}'; {}", name, suggest(name, table.columns));
  return *column;
}

bool satisfies(const std::string& cell, const Setting& condition) {
  const auto number = parse_number(cell);
  if (condition.is<Setting::List>()) {
    return std::ranges::any_of(condition.children,
                               [&](const Setting& option) { return satisfies(cell, option); });
  }
  if (condition.is<bool>()) return lower(cell) == condition.as_text();
  if (condition.is<std::string>()) return cell == condition.text();
  constexpr double limit = std::numeric_limits<double>::max();
  if (!condition.is<Setting::Table>()) return number == condition.number(-limit, limit);
  condition.allow_only({"min", "max", "not"});
  return std::ranges::all_of(condition.entries(), [&](const Setting& bound) {
    if (bound.key == "not") return !satisfies(cell, bound);
    return number && (bound.key == "min" ? *number >= bound.number(-limit, limit)
                                         : *number <= bound.number(-limit, limit));
  });
}

void keep_split(Table& table, const Setting& split, int64_t seed) {
  split.allow_only({"range", "by"});
  const std::vector<Setting> range = split.require("range", "[0, 0.1]").elements();
  if (range.size() != 2) split.fail("range takes two shares, such as [0, 0.1]");
  const Setting* by = split.find("by");
  const size_t column = by == nullptr ? 0 : column_named(table, by->text(), *by);
  std::erase_if(table.rows, [&, from = range[0].number(0, 1), to = range[1].number(0, 1)](const Row& row) {
    const double share =
        uniform(Hasher().add("split", seed, by == nullptr ? row : Row{row[column]}).digest(), 0, 0);
    return share < from || share >= to;
  });
}

void keep_sample(Table& table, const Setting& sample, int64_t seed) {
  const bool may_be_fewer = sample.is<Setting::Table>();
  if (may_be_fewer) sample.allow_only({"at_most"});
  const int64_t count = (may_be_fewer ? sample.require("at_most", "1000") : sample)
                            .integer(1, std::numeric_limits<int32_t>::max());
  if (may_be_fewer && count >= std::ssize(table.rows)) return;
  if (count > std::ssize(table.rows))
    sample.fail("the table has only {} left; lower the sample, or write {{ at_most = {} }}",
                format_count(std::ssize(table.rows), "row"), count);
  std::vector<Row> kept;
  for (const int64_t row :
       random_subset(Hasher().add("sample", seed).digest(), std::ssize(table.rows), count)) {
    kept.push_back(std::move(table.rows[row]));
  }
  table.rows = std::move(kept);
}

}  // namespace patchsweep
