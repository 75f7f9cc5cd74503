#include "jobs/estimate/disk.h"

#include <cmath>
#include <numbers>

#include "src/base/rounding.h"

namespace patchsweep::jobs {
namespace {

// What HDF5 takes for the headers of a table and its index, and of each column.
constexpr int64_t table_header_bytes = 8000;
constexpr int64_t column_header_bytes = 600;
constexpr int64_t row_number_bytes = 4;

// A column holds a reference of 16 bytes to each text. The heap holds the text behind a header of 16 more,
// padded to a multiple of 8.
int64_t stored_bytes(const std::string& text) { return 32 + parts_of(std::ssize(text), 8) * 8; }

int64_t stored_bytes(const store::Column& column) {
  return std::visit(
      []<class Values>(const Values& values) -> int64_t {
        if constexpr (std::is_same_v<Values, store::Vectors>) {
          return values.width * int64_t{sizeof(float)};
        } else if constexpr (std::is_same_v<Values, std::vector<std::string>>) {
          return stored_bytes(values.front());
        } else {
          return sizeof(values.front());
        }
      },
      column.values);
}

int64_t stored_bytes(const Table& table) {
  int64_t bytes = table_header_bytes + column_header_bytes * std::ssize(table.columns);
  for (const Row& row : table.rows) {
    bytes += row_number_bytes;
    for (const std::string& value : row) bytes += stored_bytes(value);
  }
  return bytes;
}

// One row as a run would store it, with blank outcomes but for a reply of full length.
store::Columns foreseen_row(Job& job, int64_t item, double share_of_rows) {
  job.forget_plans_but(item);
  const ItemPlan& plan = *job.plan(item);
  const auto row = static_cast<int64_t>(share_of_rows * static_cast<double>(plan.rows()));
  const UnitContents unit = job.stored_contents({{{item, row}, {item, row + 1}}});
  store::Columns outcomes = job.empty_outcomes();
  for (store::Column& column : outcomes.all) column.resize(unit.computed_rows());
  store::Columns stored = std::move(job.blocks(unit, outcomes).front().columns);
  const std::string reply(size_t{bytes_per_reply_token} * job.kind().most_reply_tokens(), ' ');
  for (store::Column& column : stored.all) {
    if (column.name == field::text.name) column.values = std::vector{plan.prefill + reply};
    const bool is_local_thought = column.name == field::thought_text.name && job.spec().own->thinks_first();
    // A thought is stored with its first answer alone.
    if (is_local_thought)
      column.values = std::vector{reply.substr(0, reply.size() / job.kind().rows_per_noun())};
    if (column.name == field::finish.name) column.values = std::vector<std::string>{"length"};
  }
  return stored;
}

}  // namespace

int64_t disk_bytes(const Workload::Entry& entry) {
  // Rows differ only in a few short labels, so a few stand for all.
  constexpr int64_t samples = 8;
  Job& job = *entry.job;
  int64_t rows_seen = 0;
  int64_t bytes_seen = 0;
  int64_t columns = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t item = sample * job.items().size() / samples;
    if (job.items().size() == 0 || !job.can_plan(item)) continue;
    const double share_of_rows = std::fmod(0.5 + std::numbers::phi * static_cast<double>(sample), 1.0);
    const store::Columns row = foreseen_row(job, item, share_of_rows);
    for (const store::Column& column : row.all) bytes_seen += stored_bytes(column);
    columns = std::ssize(row.all);
    ++rows_seen;
  }
  int64_t bytes = table_header_bytes + column_header_bytes * columns;
  bytes += entry.cost.rows * (row_number_bytes + bytes_seen / std::max<int64_t>(1, rows_seen));
  for (const study::Axis& axis : job.items().axes()) bytes += stored_bytes(axis.saved_table());
  if (const Rounds* rounds = job.kind().rounds()) bytes += rounds->count() * rounds->bytes_of_result();
  return bytes;
}

}  // namespace patchsweep::jobs
