#include "src/text/jinja/value.h"

#include "src/text/tokenizer/unicode.h"

namespace patchsweep::text::jinja {
namespace {

std::string escape(char32_t code, char delimiter, bool as_json) {
  switch (code) {
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    case '\\': return "\\\\";
    default: break;
  }
  if (code == static_cast<char32_t>(delimiter)) return {'\\', delimiter};
  if (as_json && (code == '\b' || code == '\f')) return code == '\b' ? "\\b" : "\\f";
  if (code >= 0x20) return to_utf8(code);
  const auto number = static_cast<int>(code);
  return as_json ? fmt::format("\\u{:04x}", number) : fmt::format("\\x{:02x}", number);
}

std::string float_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

int depth_around(int inner) {
  if (inner >= deepest_nesting) throw InputError("a value is nested more than {} deep", deepest_nesting);
  return inner + 1;
}

}  // namespace

Value::Value(TracedText text) {
  if (text.size() > longest_text) throw InputError("a text grew past {} bytes", longest_text);
  data_ = std::make_shared<TracedText>(std::move(text));
}

Value::Value(List list) : depth_(1) {
  if (list.size() > longest_list) throw InputError("a list grew past {} elements", longest_list);
  for (const Value& element : list) depth_ = std::max(depth_, depth_around(element.depth_));
  data_ = std::make_shared<List>(std::move(list));
}

Value::Value(Dict dict) : depth_(1) {
  for (const auto& entry : dict) depth_ = std::max(depth_, depth_around(entry.second.depth_));
  data_ = std::make_shared<Dict>(std::move(dict));
}

const TracedText& Value::text() const {
  if (!is<TracedText>()) throw InputError("expected a string, not {}", type_name());
  return *get<TracedText>();
}

int64_t Value::integer() const {
  if (is<bool>()) return *get<bool>() ? 1 : 0;
  if (!is<int64_t>()) throw InputError("expected an integer, not {}", type_name());
  return *get<int64_t>();
}

std::optional<double> Value::number() const {
  if (is<double>()) return *get<double>();
  if (is<int64_t>() || is<bool>()) return static_cast<double>(integer());
  return std::nullopt;
}

Value Value::call(const Arguments& arguments) const {
  if (!is<Function>()) throw InputError("{} cannot be called", type_name());
  return (*get<Function>())(arguments);
}

bool Value::truthy() const {
  if (const auto value = number()) return *value != 0;
  if (is<TracedText>()) return text().size() > 0;
  if (is<List>()) return !get<List>()->empty();
  if (is<Dict>()) return !get<Dict>()->empty();
  return is<Function>();
}

std::string_view Value::type_name() const {
  constexpr std::array names{"an undefined value", "none",   "a boolean",    "an integer", "a float",
                             "a string",           "a list", "a dictionary", "a function"};
  return names[data_.index()];
}

TracedText Value::str() const {
  if (is<Undefined>()) return {};
  return is<TracedText>() ? text() : repr();
}

TracedText Value::repr() const {
  if (is<TracedText>()) return quote(text(), false);
  if (is<None>()) return TracedText("None");
  if (is<bool>()) return TracedText(truthy() ? "True" : "False");
  if (is<int64_t>()) return TracedText(std::to_string(integer()));
  if (is<double>()) return TracedText(float_text(*number()));
  if (!is<List>() && !is<Dict>()) throw InputError("{} cannot be printed", type_name());
  TracedText printed(is<List>() ? "[" : "{");
  for (const Value& element : elements()) {
    if (printed.size() > longest_text) throw InputError("a text grew past {} bytes", longest_text);
    if (printed.size() > 1) printed += TracedText(", ");
    printed += element.repr();
    if (is<Dict>()) (printed += TracedText(": ")) += item(element).repr();
  }
  return printed += TracedText(is<List>() ? "]" : "}");
}

List Value::elements() const {
  if (is<List>()) return *get<List>();
  List found;
  if (is<Dict>()) {
    for (const auto& entry : *get<Dict>()) found.emplace_back(entry.first);
  } else if (is<TracedText>()) {
    for (const Character& each : characters(text().text())) found.emplace_back(text().slice(each.range));
  } else if (!is<Undefined>()) {
    throw InputError("{} has no elements", type_name());
  }
  return found;
}

Value Value::item(const Value& key) const {
  if (is<Undefined>()) throw InputError("an undefined value has no {}", key.repr().text());
  if (is<Dict>()) {
    const Value* found = find(*get<Dict>(), key.str().text());
    return found == nullptr ? Value() : *found;
  }
  if (!key.is<int64_t>()) return {};
  if (is<TracedText>()) return Value(elements()).item(key);
  if (!is<List>()) return {};
  const List& list = *get<List>();
  const int64_t index = key.integer() < 0 ? key.integer() + std::ssize(list) : key.integer();
  return index >= 0 && index < std::ssize(list) ? list[index] : Value();
}

void Value::set_attribute(const std::string& name, Value value) const {
  if (!is<Dict>()) throw InputError("only a namespace has attributes to set, not {}", type_name());
  // Only a namespace changes after it is made, so only this could tie a value into a loop.
  const std::function<bool(const Value&)> holds_this = [&](const Value& other) {
    if (other.get<Dict>() == get<Dict>()) return true;
    if (other.is<List>()) return std::ranges::any_of(*other.get<List>(), holds_this);
    return other.is<Dict>() && std::ranges::any_of(*other.get<Dict>(), holds_this, &Dict::value_type::second);
  };
  if (holds_this(value)) throw InputError("a namespace cannot hold itself");
  assign(*std::get<std::shared_ptr<Dict>>(data_), name, std::move(value));
}

bool Value::operator==(const Value& other) const {
  if (number() && other.number()) return *number() == *other.number();
  if (data_.index() != other.data_.index()) return false;
  if (is<TracedText>()) return text().text() == other.text().text();
  if (is<List>()) return *get<List>() == *other.get<List>();
  if (is<Dict>()) return std::ranges::is_permutation(*get<Dict>(), *other.get<Dict>());
  return get<Function>() == other.get<Function>();
}

Value Arguments::get(size_t position, std::string_view name, const Value& fallback) const {
  if (position < positional.size()) return positional[position];
  const Value* found = find(named, name);
  return found == nullptr ? fallback : *found;
}

const Value* find(const Dict& dict, std::string_view key) {
  const auto found = std::ranges::find(dict, key, &Dict::value_type::first);
  return found == dict.end() ? nullptr : &found->second;
}

void assign(Dict& dict, const std::string& key, Value value) {
  const auto found = std::ranges::find(dict, key, &Dict::value_type::first);
  if (found == dict.end()) {
    dict.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

TracedText quote(const TracedText& text, bool as_json) {
  const auto holds = [&](char letter) { return text.text().find(letter) != std::string::npos; };
  const char delimiter = as_json || (holds('\'') && !holds('"')) ? '"' : '\'';
  const TracedText mark(std::string(1, delimiter));
  TracedText quoted = mark;
  for (const Character& each : characters(text.text())) {
    quoted += text.slice(each.range).respelled(escape(each.code, delimiter, as_json));
  }
  return quoted += mark;
}

}  // namespace patchsweep::text::jinja
