#pragma once

#include "src/data/prepared_table.h"
#include "src/data/table_source.h"

namespace patchsweep::data {

// From a row for each proxy to a row for each arm: no qualifier, each proxy's positive and negative one, and
// the `neutral` sentences of the rules. The columns are qualifier, polarity, proxy and category.
PreparedTable read_proxies(const TableSource& source);

}  // namespace patchsweep::data
