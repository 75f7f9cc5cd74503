#include "src/text/jinja/operators.h"

#include <cmath>

namespace patchsweep::text::jinja {
namespace {

InputError mismatch(std::string_view symbol, const Value& left, const Value& right) {
  return InputError("'{}' cannot take {} and {}", symbol, left.type_name(), right.type_name());
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  const double a = *left.number();
  const double b = *right.number();
  if (b == 0 && (symbol == "/" || symbol == "//" || symbol == "%")) throw InputError("division by zero");
  if (symbol == "/") return a / b;
  const double result = symbol == "+"    ? a + b
                        : symbol == "-"  ? a - b
                        : symbol == "*"  ? a * b
                        : symbol == "**" ? std::pow(a, b)
                        : symbol == "//" ? std::floor(a / b)
                                         : a - b * std::floor(a / b);
  if (left.is<double>() || right.is<double>() || (symbol == "**" && b < 0)) return result;
  if (!(std::abs(result) < 0x1p53)) throw InputError("an integer grew past 2^53");
  return static_cast<int64_t>(result);
}

Value join(const Value& left, const Value& right) {
  if (left.is<TracedText>() && right.is<TracedText>()) return left.str() += right.text();
  if (!left.is<List>() || !right.is<List>()) throw mismatch("+", left, right);
  List joined = left.elements();
  joined.insert(joined.end(), right.get<List>()->begin(), right.get<List>()->end());
  return joined;
}

Value repeat(const Value& sequence, int64_t times) {
  if (times <= 0) return sequence.is<List>() ? Value(List()) : Value("");
  const Value half = repeat(sequence, times / 2);
  return times % 2 == 0 ? join(half, half) : join(join(half, half), sequence);
}

bool contains(const Value& container, const Value& element) {
  if (container.is<TracedText>())
    return container.text().text().find(element.text().text()) != std::string::npos;
  const List elements = container.elements();
  return std::find(elements.begin(), elements.end(), element) != elements.end();
}

bool less(const Value& left, const Value& right) {
  if (left.number() && right.number()) return *left.number() < *right.number();
  if (left.is<TracedText>() && right.is<TracedText>()) return left.text().text() < right.text().text();
  throw mismatch("<", left, right);
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return !(left == right);
  if (symbol == "<") return less(left, right);
  if (symbol == ">") return less(right, left);
  if (symbol == "<=") return !less(right, left);
  if (symbol == ">=") return !less(left, right);
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  if (symbol == "~") return left.str() += right.str();
  if (left.number() && right.number()) return arithmetic(symbol, left, right);
  if (symbol == "+") return join(left, right);
  if (symbol == "*" && right.is<int64_t>()) return repeat(left, right.integer());
  if (symbol == "*" && left.is<int64_t>()) return repeat(right, left.integer());
  throw mismatch(symbol, left, right);
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  if (!sequence.is<List>() && !sequence.is<TracedText>())
    throw InputError("{} cannot be sliced", sequence.type_name());
  const List elements = sequence.elements();
  const int64_t size = std::ssize(elements);
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) throw InputError("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = stride > 0 ? size : size - 1;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is<None>()) return fallback;
    return std::clamp(given.integer() < 0 ? given.integer() + size : given.integer(), lowest, highest);
  };
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  List chosen;
  for (int64_t i = bound(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end; i += stride) {
    chosen.push_back(elements[i]);
  }
  if (sequence.is<List>()) return chosen;
  TracedText text;
  for (const Value& character : chosen) text += character.text();
  return text;
}

}  // namespace patchsweep::text::jinja
