// Properties of random inputs. CTest fixes the seed through RC_PARAMS.

#include <fmt/format.h>
#include <gtest/gtest.h>
// Needs Google Test before it.
#include <rapidcheck/gtest.h>

#include <array>

#include "sharding/scheduler.h"
#include "sharding/units.h"
#include "src/base/strings.h"
#include "src/io/tables/dates.h"
#include "src/io/tables/table_file.h"

namespace patchsweep {
namespace {

int between(int low, int high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }

RC_GTEST_PROP(SpanSet, FindsTheGapsOfItsRows, ()) {
  constexpr int size = 40;
  SpanSet set;
  std::vector<bool> has(size);
  for (int added = between(0, 12); added > 0; --added) {
    const int begin = between(0, size - 1);
    const int end = std::min(size, begin + between(1, 8));
    set.add({{0, begin}, {0, end}});
    std::fill(has.begin() + begin, has.begin() + end, true);
  }
  const int from = between(0, size - 1);
  const auto gap = std::find(has.begin() + from, has.end(), false);
  const Span expected{{0, gap - has.begin()}, {0, std::find(gap, has.end(), true) - has.begin()}};
  RC_ASSERT(
      (set.first_gap({{0, from}, {0, size}}) == (gap == has.end() ? std::nullopt : std::optional(expected))));
}

RC_GTEST_PROP(Scheduler, CompletesEachRowOnceThroughFailuresAndRestarts, ()) {
  const int items = between(1, 6);
  std::vector<sharding::RowGroup> groups(between(1, 4));
  int64_t rows = 0;
  for (sharding::RowGroup& group : groups) {
    group = {.steps = between(1, 9), .rows_per_step = between(1, 3), .per_step = {between(0, 3), 0}};
    rows += group.rows();
  }
  const sharding::Load capacity{between(1, 20), 0};
  const auto cut = [&](size_t, const Span& gap) {
    return sharding::cut_unit(gap, capacity,
                              [&](int64_t) -> const std::vector<sharding::RowGroup>& { return groups; });
  };
  SpanSet done;
  std::vector<int> times(items * rows);
  for (int launch = 0; done.first_gap({{0, 0}, {items, 0}}); ++launch) {
    const bool is_calm = launch >= 5;
    sharding::Scheduler scheduler({.cut = cut});
    scheduler.open(0, items, done);
    std::map<int, sharding::Unit> leased;
    const int workers = between(1, 4);
    while (is_calm || between(0, 19) > 0) {
      for (int worker = 0; worker < workers; ++worker) {
        if (const auto unit = leased.contains(worker) ? std::nullopt : scheduler.lease(worker))
          leased[worker] = *unit;
      }
      if (leased.empty()) break;
      const auto ended =
          leased.extract(std::next(leased.begin(), between(0, static_cast<int>(leased.size()) - 1)));
      const int fate = is_calm ? 2 : between(0, 4);
      if (fate == 0) scheduler.retry(ended.key());
      if (fate == 1) scheduler.give_back(ended.key());
      if (fate < 2) continue;
      scheduler.complete(ended.key());
      const auto [begin, end] = ended.mapped().span;
      done.add({begin, end});
      for (int64_t row = begin.item * rows + begin.row; row < end.item * rows + end.row; ++row) ++times[row];
    }
    RC_ASSERT(scheduler.is_complete(0) == !done.first_gap({{0, 0}, {items, 0}}));
  }
  RC_ASSERT(times == std::vector(times.size(), 1));
}

std::string any_cell() {
  constexpr std::array pieces{"a", "7", " ", ",", ";", "\t", "\"", "\n", "é", "{x}", "<|im_end|>", "=", "'"};
  std::string cell = "v";
  for (int count = between(0, 5); count > 0; --count) cell += pieces[between(0, pieces.size() - 1)];
  return cell + "w";
}

RC_GTEST_PROP(Tables, ReadTheSameHoweverTheyAreSaved, ()) {
  Table table{.rows = std::vector<Row>(between(2, 6))};
  for (int column = between(2, 5); column > 0; --column) {
    table.columns.push_back(fmt::format("column {}", column));
    for (Row& row : table.rows) row.push_back(any_cell());
  }
  const char separator = std::string_view(",;\t")[between(0, 2)];
  const bool has_index = between(0, 1) == 1;
  const bool quotes_all = between(0, 1) == 1;
  std::string text = std::string(between(0, 1) == 1 ? "\uFEFF" : "");
  const auto write = [&](const std::string& index, const Row& row) {
    if (has_index) text += index + separator;
    for (const std::string& cell : row) {
      const bool quotes =
          quotes_all || cell.find_first_of(std::string("\"\n") + separator) != std::string::npos;
      text += quotes ? '"' + replace_all(cell, "\"", "\"\"") + '"' : cell;
      text += &cell == &row.back() ? std::string(between(1, 2), '\n') : std::string(1, separator);
    }
  };
  write("", table.columns);
  for (size_t row = 0; row < table.rows.size(); ++row) write(std::to_string(row), table.rows[row]);
  RC_LOG() << text;
  const Table read = io::parse_table(between(0, 1) == 1 ? replace_all(text, "\n", "\r\n") : text, {}).table;
  RC_ASSERT(read.columns == table.columns);
  RC_ASSERT(read.rows == table.rows);
}

RC_GTEST_PROP(Dates, HaveOneSpelling, ()) {
  constexpr std::array months{"Jan", "Feb",    "March", "apr", "May", "JUN",
                              "Jul", "August", "Sept",  "Oct", "Nov", "Dec"};
  const int year = between(1900, 2200);
  const int month = between(1, 12);
  const int day = between(1, 28);
  const std::string expected = fmt::format("{}-{:02}-{:02}", year, month, day);
  for (const char* spelling : {"{0}/{1}/{2}", "{2}.{1}.{0}", "{2}-{3}-{0}", "{3} {2}, {0}",
                               "{0}-{1:02}-{2:02}T00:00:00Z", "{1}/{2}/{0} 12:00 AM"}) {
    const std::string text = fmt::format(fmt::runtime(spelling), year, month, day, months[month - 1]);
    RC_ASSERT(io::standard_date(text, io::DateOrder::month_first).value_or(text) == expected);
  }
}

}  // namespace
}  // namespace patchsweep
