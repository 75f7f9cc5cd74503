#include "src/text/jinja/methods.h"

#include "src/text/tokenizer/unicode.h"

namespace patchsweep::text::jinja {
namespace {

TracedText strip(const TracedText& text, const Value& set, bool from_left, bool from_right) {
  const auto strippable = [&](const Character& each) {
    if (!set.is<TracedText>()) return is_space(each.code);
    return set.text().text().find(to_utf8(each.code)) != std::string::npos;
  };
  const std::vector<Character> all = characters(text.text());
  auto first = all.begin();
  auto last = all.end();
  while (from_left && first != last && strippable(*first)) ++first;
  while (from_right && first != last && strippable(*(last - 1))) --last;
  return first == last ? TracedText() : text.slice({first->range.begin, (last - 1)->range.end});
}

// A negative `most_cuts` is no limit.
List split_at(const TracedText& text, const std::string& separator, int64_t most_cuts) {
  if (separator.empty()) throw InputError("a separator cannot be empty");
  List parts;
  size_t at = 0;
  while (std::ssize(parts) != most_cuts) {
    const size_t end = text.text().find(separator, at);
    if (end == std::string::npos) break;
    parts.emplace_back(text.slice({at, end}));
    at = end + separator.size();
  }
  parts.emplace_back(text.slice({at, text.size()}));
  return parts;
}

List split_at_spaces(const TracedText& text, int64_t most_cuts) {
  std::vector<ByteRange> words;
  for (const auto& [code, range] : characters(text.text())) {
    const bool in_rest = most_cuts >= 0 && std::ssize(words) > most_cuts;
    if (!in_rest && is_space(code)) continue;
    if (words.empty() || words.back().end != range.begin) words.push_back(range);
    words.back().end = range.end;
  }
  List parts;
  for (const ByteRange word : words) parts.emplace_back(text.slice(word));
  return parts;
}

TracedText join(const List& parts, const TracedText& separator) {
  TracedText joined;
  for (const Value& part : parts) {
    if (joined.size() > longest_text) break;  // Value refuses it
    if (&part != parts.data()) joined += separator;
    joined += part.str();
  }
  return joined;
}

TracedText capitalize(const TracedText& text, bool every_word) {
  TracedText changed;
  bool at_start = true;
  for (const Character& each : characters(text.text())) {
    const std::string letter = to_utf8(each.code);
    changed += text.slice(each.range).respelled(change_case(letter, at_start));
    at_start = every_word && change_case(letter, true) == change_case(letter, false);
  }
  return changed;
}

std::optional<Value> call_text_method(const TracedText& text, std::string_view name,
                                      const Arguments& arguments) {
  const Value first = arguments.get(0, "sep");
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return strip(text, first, name != "rstrip", name != "lstrip");
  if (name == "upper" || name == "lower") return text.respelled(change_case(text.text(), name == "upper"));
  if (name == "title" || name == "capitalize") return capitalize(text, name == "title");
  if (name == "join") return join(first.elements(), text);
  if (name == "split") {
    const int64_t most_cuts = arguments.get(1, "maxsplit", int64_t{-1}).integer();
    return first.is<TracedText>() ? split_at(text, first.text().text(), most_cuts)
                                  : split_at_spaces(text, most_cuts);
  }
  if (name == "replace") {
    const int64_t count = arguments.get(2, "count", int64_t{-1}).integer();
    return join(split_at(text, first.text().text(), count), arguments.get(1, "new").text());
  }
  if (name == "startswith" || name == "endswith") {
    return std::ranges::any_of(first.is<List>() ? first.elements() : List{first}, [&](const Value& affix) {
      const std::string& wanted = affix.text().text();
      return name == "startswith" ? text.text().starts_with(wanted) : text.text().ends_with(wanted);
    });
  }
  return std::nullopt;
}

std::optional<Value> call_dict_method(const Dict& dict, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const Value* found = find(dict, arguments.get(0, "key").str().text());
    return found == nullptr ? arguments.get(1, "default", None()) : *found;
  }
  if (name != "keys" && name != "values" && name != "items") return std::nullopt;
  List listed;
  for (const auto& [key, value] : dict) {
    listed.push_back(name == "keys" ? Value(key) : name == "values" ? value : Value(List{key, value}));
  }
  return listed;
}

}  // namespace

std::optional<Value> call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  if (object.is<TracedText>()) return call_text_method(object.text(), name, arguments);
  if (object.is<Dict>()) return call_dict_method(*object.get<Dict>(), name, arguments);
  return std::nullopt;
}

}  // namespace patchsweep::text::jinja
