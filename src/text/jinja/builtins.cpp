#include "src/text/jinja/builtins.h"

#include <cmath>
#include <map>

#include "src/base/strings.h"
#include "src/text/jinja/methods.h"
#include "src/text/jinja/operators.h"

namespace patchsweep::text::jinja {
namespace {

// As transformers' own tojson: json.dumps with ensure_ascii off, and no escaping for HTML.
TracedText to_json(const Value& value, const Value& indent, bool sort_keys, int64_t depth) {
  if (value.is<TracedText>()) return quote(value.text(), true);
  if (value.is<None>()) return TracedText("null");
  if (value.is<bool>()) return TracedText(value.truthy() ? "true" : "false");
  if (!value.is<List>() && !value.is<Dict>()) return value.repr();
  const auto new_line = [&](int64_t level) {
    if (!indent.is<int64_t>()) return TracedText();
    return TracedText("\n") += apply_operator("*", " ", apply_operator("*", indent, level)).text();
  };
  List elements = value.elements();
  if (sort_keys && value.is<Dict>())
    std::ranges::sort(elements, {}, [](const Value& key) { return key.text().text(); });
  TracedText json(value.is<List>() ? "[" : "{");
  for (const Value& element : elements) {
    if (json.size() > longest_text) break;  // Value refuses it
    if (json.size() > 1) json += TracedText(indent.is<int64_t>() ? "," : ", ");
    (json += new_line(depth + 1)) += to_json(element, indent, sort_keys, depth + 1);
    if (value.is<Dict>())
      (json += TracedText(": ")) += to_json(value.item(element), indent, sort_keys, depth + 1);
  }
  if (!elements.empty()) json += new_line(depth);
  return json += TracedText(value.is<List>() ? "]" : "}");
}

Arguments without_first(Arguments arguments, size_t count) {
  arguments.positional.erase(arguments.positional.begin(),
                             arguments.positional.begin() + std::min(count, arguments.positional.size()));
  return arguments;
}

List select(const Value& input, const Arguments& arguments, bool by_attribute, bool wanted) {
  const size_t test_at = by_attribute ? 1 : 0;
  const Value test = arguments.get(test_at, "");
  const Arguments test_arguments = without_first(arguments, test_at + 1);
  List kept;
  if (!input.truthy()) return kept;
  for (const Value& element : input.elements()) {
    const Value subject = by_attribute ? element.item(arguments.get(0, "")) : element;
    const bool passes =
        test.is<Undefined>() ? subject.truthy() : apply_test(test.text().text(), subject, test_arguments);
    if (passes == wanted) kept.push_back(element);
  }
  return kept;
}

List map(const Value& input, const Arguments& arguments) {
  const Value* attribute = find(arguments.named, "attribute");
  List mapped = input.elements();
  for (Value& element : mapped) {
    element = attribute != nullptr
                  ? element.item(*attribute)
                  : apply_filter(arguments.get(0, "").text().text(), element, without_first(arguments, 1));
  }
  return mapped;
}

double to_number(const Value& input) {
  return input.is<TracedText>() ? parse_number(trim(input.text().text())).value_or(0)
                                : input.number().value_or(0);
}

List range(const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.get(has_start ? 1 : 0, "").integer();
  const int64_t step = arguments.get(2, "", int64_t{1}).integer();
  List numbers;
  Value next = has_start ? arguments.positional[0].integer() : int64_t{0};
  while ((step > 0 ? next.integer() < stop : next.integer() > stop) && numbers.size() <= longest_list) {
    numbers.push_back(next);
    next = apply_operator("+", next, step);
  }
  return numbers;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& input, const Arguments& arguments) {
  if (name == "trim") return *call_method(input.str(), "strip", arguments);
  if (name == "upper" || name == "lower" || name == "title" || name == "capitalize" || name == "replace") {
    return *call_method(input.str(), name, arguments);
  }
  if (name == "string" || name == "safe") return input.str();
  if (name == "length" || name == "count") return static_cast<int64_t>(input.elements().size());
  if (name == "list") return input.elements();
  if (name == "first" || name == "last")
    return Value(input.elements()).item(int64_t{name == "first" ? 0 : -1});
  if (name == "reverse") return slice(input, None(), None(), int64_t{-1});
  if (name == "join") return *call_method(arguments.get(0, "d", "").str(), "join", {.positional = {input}});
  if (name == "items") return call_method(input, "items", {}).value_or(List());
  if (name == "map") return map(input, arguments);
  if (name == "float") return to_number(input);
  if (name == "int") return static_cast<int64_t>(std::fmin(std::fmax(to_number(input), -0x1p53), 0x1p53));
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return select(input, arguments, name.ends_with("attr"), name.starts_with("select"));
  }
  if (name == "default" || name == "d") {
    const bool lacking = input.is<Undefined>() || (arguments.get(1, "boolean").truthy() && !input.truthy());
    return lacking ? arguments.get(0, "default_value", "") : input;
  }
  if (name == "tojson" && !arguments.get(0, "ensure_ascii").truthy() &&
      !arguments.get(2, "separators").truthy()) {
    return to_json(input, arguments.get(1, "indent"), arguments.get(3, "sort_keys").truthy(), 0);
  }
  throw InputError("the filter '{}' is not supported", name);
}

bool apply_test(std::string_view name, const Value& input, const Arguments& arguments) {
  if (name == "defined" || name == "undefined") return input.is<Undefined>() == (name == "undefined");
  if (name == "true" || name == "false") return input.is<bool>() && input.truthy() == (name == "true");
  if (name == "odd" || name == "even") return (input.integer() % 2 == 0) == (name == "even");
  if (name == "none") return input.is<None>();
  if (name == "boolean") return input.is<bool>();
  if (name == "integer") return input.is<int64_t>();
  if (name == "float") return input.is<double>();
  if (name == "number") return input.number().has_value();
  if (name == "string") return input.is<TracedText>();
  if (name == "mapping") return input.is<Dict>();
  if (name == "callable") return input.is<Function>();
  if (name == "divisibleby") return !apply_operator("%", input, arguments.get(0, "num")).truthy();
  if (name == "iterable" || name == "sequence") {
    return input.is<List>() || input.is<Dict>() || input.is<TracedText>() || input.is<Undefined>();
  }
  static const std::map<std::string_view, std::string_view> comparisons{
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},       {"le", "<="}, {"gt", ">"},  {"ge", ">="}, {"in", "in"}};
  const auto comparison = comparisons.find(name);
  if (comparison == comparisons.end()) throw InputError("the test '{}' is not supported", name);
  return apply_operator(comparison->second, input, arguments.get(0, "other")).truthy();
}

Dict global_functions() {
  const Function from_keywords = [](const Arguments& arguments) { return Value(arguments.named); };
  return {{"range", Function(range)}, {"namespace", from_keywords}, {"dict", from_keywords}};
}

}  // namespace patchsweep::text::jinja
