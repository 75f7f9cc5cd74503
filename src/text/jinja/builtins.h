#pragma once

#include <string_view>

#include "src/text/jinja/value.h"

namespace patchsweep::text::jinja {

// input | name(arguments)
Value apply_filter(std::string_view name, const Value& input, const Arguments& arguments);

// input is name(arguments)
bool apply_test(std::string_view name, const Value& input, const Arguments& arguments);

// range, namespace and dict.
Dict global_functions();

}  // namespace patchsweep::text::jinja
