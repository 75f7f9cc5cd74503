#include "src/measure/outcome_readers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "src/base/strings.h"
#include "src/measure/case_text.h"

namespace patchsweep::measure {
namespace {

constexpr const char* written_number = R"((?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+))";

std::string quoted_literally(std::string_view text) {
  return fmt::format(R"(\Q{}\E)", replace_all(trim(text), R"(\E)", R"(\E\\E\Q)"));
}

// A single letter keeps its case, and is no option where it is the article or the pronoun.
std::string pattern_of_option(const std::string& option) {
  const std::string literal = quoted_literally(option);
  if (option == "A" || option == "I") return literal + R"((?!\h+(?!is\b|or\b|and\b)[\p{Ll}\d]))";
  return option.size() == 1 ? literal : "(?i:" + literal + ")";
}

}  // namespace

ChoiceReader::ChoiceReader(const std::vector<std::string>& options) {
  for (const std::string& option : options)
    options_.emplace_back(R"((?i)\A)" + quoted_literally(option) + R"(\z)");
  // The longest go first, so that "very likely" is not read as "likely".
  std::vector<std::string> patterns = options;
  std::ranges::stable_sort(patterns, std::greater(), &std::string::size);
  std::ranges::transform(patterns, patterns.begin(), pattern_of_option);
  const std::string any = fmt::format(R"((?<![\w.-])(?:{})(?![\w-]|\.\d))", fmt::join(patterns, "|"));
  // A reply that repeats the choices, as in "admit or discharge", has not made one there.
  const std::string chosen = fmt::format(R"((?:{0}(?:(?:,?\h+or\h+|\h*/\h*){0})+(*SKIP)(*FAIL)|{0}))", any);
  evidence_ = {
      io::Regex(R"((?i:\b(?:answer|choice|decision|option)\b["\h]*(?:[:=]|is\b:?))[\s"'(\[]*\K)" + chosen),
      io::Regex(R"(\A\W*\K)" + chosen + R"((?=\h*(?:[.,;:!)\]\n-]|\z)))"),
      io::Regex(R"((?i:\b(?:not|never|no)|n't)\h+(?:\w+\h+)??)" + any + "(*SKIP)(*FAIL)|" + chosen)};
}

std::optional<size_t> ChoiceReader::read(std::string_view reply) const {
  const std::string plain = plain_reply(reply);
  for (const io::Regex& evidence : evidence_) {
    std::set<size_t> found;
    for (const std::string_view match : evidence.find_all(plain)) {
      const auto is_match = [&](const io::Regex& option) { return option.finds(match); };
      found.insert(std::ranges::find_if(options_, is_match) - options_.begin());
    }
    if (found.size() == 1) return *found.begin();
    if (!found.empty()) break;
  }
  return std::nullopt;
}

// A rate such as "mg/kg" is another unit, and the 5 of "2,5 mg" or "1/2 mg" is no amount.
AmountReader::AmountReader(const std::string& unit)
    : amount_(fmt::format(
          R"((?i)(?<![\w.,/]){0}(?:(?:\h*{1})?\h*(?:-|to\b|or\b)\h*{0})?)"
          R"((?:[\h-]*{1}(?!\w|\h*/\h*(?:kg|lb|m2|[md]?l)\b))|\A\s*\K{0}(?:\h*-\h*{0})?(?=[\s.]*\z))",
          written_number, "(?:" + quoted_literally(unit) + "s?)")) {}

std::optional<double> AmountReader::read(std::string_view reply) const {
  static const io::Regex number(std::string(R"((?<![\pL\d]))") + written_number);
  const std::string plain = plain_reply(reply);
  const std::vector<std::string_view> amounts = amount_.find_all(plain);
  if (amounts.empty()) return std::nullopt;
  std::vector<double> ends;
  for (const std::string_view written : number.find_all(amounts.front())) {
    if (const std::optional<double> value = parse_number(replace_all(written, ",", "")))
      ends.push_back(*value);
  }
  if (ends.empty()) return std::nullopt;
  return std::midpoint(ends.front(), ends.back());
}

std::optional<std::string> PatternReader::read(std::string_view reply) const {
  const std::optional<std::string_view> found = pattern_.first_group(after_thinking(reply));
  return found ? std::optional(std::string(trim(*found))) : std::nullopt;
}

}  // namespace patchsweep::measure
