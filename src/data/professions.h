#pragma once

#include "src/core/table.h"
#include "src/io/encoding.h"

namespace patchsweep::data {

// Each profession in each template of a folder laid out as Vig et al.'s Professions data set. The columns are
// `profession`, the template's text `before` and `after` it, `stereotype` (female or male), and
// `definitional`: from -1 for a word that is female by definition to 1 for one that is male.
Table read_professions(const fs::path& folder, const io::Encoding& encoding);

}  // namespace patchsweep::data
