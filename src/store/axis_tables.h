#pragma once

#include "src/core/table.h"
#include "src/store/columns.h"

// A job's `vars` and `tables` are stored beside its rows, each as one block.

namespace patchsweep::store {

std::string axis_table_name(const std::string& job, const std::string& axis);

// The job that a table belongs to, whether it holds the job's rows or one of its axes.
std::string_view job_of_table(std::string_view table);

Block block_of_axis(const std::string& job, const std::string& axis, const Table& table);
Table table_of_axis(const Columns& columns);

}  // namespace patchsweep::store
