#pragma once

#include "src/data/prepared_table.h"
#include "src/study/spec/axis_spec.h"

namespace patchsweep::data {

// Stands for an outcome that is not computed yet, where the rows of a growing job are foreseen. No real cell
// holds a zero byte.
inline constexpr std::string_view unknown_outcome("\0", 1);

// Applies a table's `where`, `split` and `sample`, in that order. A row whose fate hangs on an unknown
// outcome stays, and the result then says that the rows are only an upper bound. A `sample` of such rows
// cannot be foreseen, which is an UnknownSample.
enum class RowCount { exact, upper_bound };
RowCount select_rows(PreparedTable& prepared, const study::AxisSpec& spec, int64_t seed, RowCount count);

class UnknownSample : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace patchsweep::data
