#pragma once

#include "src/study/items/prepared_table.h"
#include "src/study/toml/setting.h"

namespace patchsweep {

// From a row for each proxy to a row for each arm: no qualifier, each proxy's positive and negative one, and
// the `neutral` sentences of `rules`. The columns are qualifier, polarity, proxy and category.
PreparedTable read_proxies(const fs::path& file, const Setting& rules);

}  // namespace patchsweep
