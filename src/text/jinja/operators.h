#pragma once

#include <string_view>

#include "src/text/jinja/value.h"

namespace patchsweep::text::jinja {

// Arithmetic, comparisons, "~" and "in", by Python's rules.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

// sequence[start:stop:step]; a bound that is none is left out.
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

}  // namespace patchsweep::text::jinja
