#pragma once

#include "src/io/table.h"
#include "src/study/toml/setting.h"

namespace patchsweep {

// Undoes what Excel, R and pandas do to values, so that one table gives one set of prompts however it was
// saved. NA and its like become empty. Where a whole column is of one kind, 98.0 becomes 98, TRUE becomes
// true, and a date becomes 2020-01-31. `options` may name `verbatim` columns, and the order of `dates`.
void standardize_values(Table& table, const Setting& options);

}  // namespace patchsweep
