#pragma once

#include <optional>
#include <string_view>

#include "src/text/jinja/value.h"

namespace patchsweep::text::jinja {

// Calls one of Python's string or dictionary methods. Unset if `object` has none of that name.
std::optional<Value> call_method(const Value& object, std::string_view name, const Arguments& arguments);

}  // namespace patchsweep::text::jinja
