#pragma once

#include <functional>

#include "src/text/jinja/lexer.h"
#include "src/text/jinja/scope.h"

namespace patchsweep::text::jinja {

using Expression = std::function<Value(const Scope&)>;

Expression parse_expression(Lexemes& lexemes);

// Stops before a trailing "if", which in a loop's head is the loop's filter.
Expression parse_unconditional_expression(Lexemes& lexemes);

}  // namespace patchsweep::text::jinja
