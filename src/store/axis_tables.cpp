#include "src/store/axis_tables.h"

namespace patchsweep::store {

std::string axis_table_name(const std::string& job, const std::string& axis) { return job + "/vars/" + axis; }

std::string_view job_of_table(std::string_view table) { return table.substr(0, table.find('/')); }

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

}  // namespace patchsweep::store
