#pragma once

#include "src/io/table.h"
#include "src/study/toml/setting.h"

namespace patchsweep {

// Fails at `where` if there is none.
size_t column_named(const Table& table, const std::string& name, const Setting& where);

// `condition` is a value, a list of values, or a table of min, max and not.
bool satisfies(const std::string& cell, const Setting& condition);

// A row's share depends on the seed and on its key alone, so ranges that do not overlap never share a key.
void keep_split(Table& table, const Setting& split, int64_t seed);

void keep_sample(Table& table, const Setting& sample, int64_t seed);

}  // namespace patchsweep
