#pragma once

#include <map>

#include "src/store/columns.h"

// HDF5 takes longer to read a text than an analysis takes to use the row. But most columns of texts, such as
// the site, keep one value over long runs of rows. So a table's index holds a second copy of those, as runs,
// and the reader takes that one.

namespace patchsweep::store {

// As JSON, such as {"site":[[1,""],[480,"mlp"]]}. It leaves out a column that would take over a byte a row.
std::string encode_text_runs(const Columns& block);

using TextColumns = std::map<std::string, std::vector<std::string>>;

// An empty text holds no columns. Throws unless each column comes to so many rows.
TextColumns decode_text_runs(std::string_view encoded, int64_t rows);

}  // namespace patchsweep::store
