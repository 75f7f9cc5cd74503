#include "src/text/tokenizer/pre_tokenizer.h"

#include "src/base/strings.h"
#include "src/io/json.h"

namespace patchsweep::text {
namespace {

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// The patterns are written for Oniguruma, whose \s, unlike PCRE2's, leaves out U+180E.
io::Regex from_oniguruma(std::string_view pattern) {
  return io::Regex(replace_all(replace_all(pattern, "\\s", "\\p{White_Space}"), "\\S", "\\P{White_Space}"));
}

io::Regex literal(std::string_view text) { return io::Regex(fmt::format("\\Q{}\\E", text)); }

InputError unsupported(const io::Json& description) {
  return InputError("the pre-tokenizer {} is not supported; docs/models.md lists the supported models",
                    description.dump());
}

}  // namespace

PreTokenizer::PreTokenizer(const io::Json& description) {
  if (!description.is_null()) add(description);
}

void PreTokenizer::add(const io::Json& description) {
  const std::string type = description.at("type");
  if (byte_level_) throw unsupported(description);  // it would have to cut the respelled bytes
  if (type == "Sequence") {
    for (const io::Json& step : description.at("pretokenizers")) add(step);
  } else if (type == "ByteLevel") {
    byte_level_ = true;
    if (io::value_or(description, "add_prefix_space", true)) {
      if (!cuts_.empty()) throw unsupported(description);
      leading_space_ = LeadingSpace::always;
    }
    if (io::value_or(description, "use_regex", true))
      cuts_.push_back({from_oniguruma(gpt2_words), Matches::isolated});
  } else if (type == "Metaspace" && cuts_.empty()) {
    space_ = description.at("replacement");
    const auto scheme =
        io::value_or<std::string>(description, "prepend_scheme",
                                  io::value_or(description, "add_prefix_space", true) ? "always" : "never");
    if (scheme != "never") leading_space_ = scheme == "first" ? LeadingSpace::first : LeadingSpace::always;
    if (io::value_or(description, "split", true)) cuts_.push_back({literal(space_), Matches::joined_to_next});
  } else if (type == "Digits") {
    cuts_.push_back({io::Regex(io::value_or(description, "individual_digits", false) ? "\\p{N}" : "\\p{N}+"),
                     Matches::isolated});
  } else if (type == "Split") {
    add_split(description);
  } else {
    throw unsupported(description);
  }
}

void PreTokenizer::add_split(const io::Json& description) {
  const io::Json& pattern = description.at("pattern");
  Cut cut{pattern.contains("Regex") ? from_oniguruma(pattern["Regex"].get<std::string>())
                                    : literal(pattern.at("String").get<std::string>()),
          Matches::isolated};
  const std::string behavior = description.at("behavior");
  const bool inverted = io::value_or(description, "invert", false);
  if (behavior == "Removed") {
    cut.matches = inverted ? Matches::only_kept : Matches::removed;
  } else if (behavior == "MergedWithPrevious" && !inverted) {
    cut.matches = Matches::joined_to_previous;
  } else if (behavior == "MergedWithNext" && !inverted) {
    cut.matches = Matches::joined_to_next;
  } else if (behavior != "Isolated") {
    throw unsupported(description);
  }
  cuts_.push_back(std::move(cut));
}

void PreTokenizer::apply(const Cut& cut, std::string_view text, ByteRange word,
                         std::vector<ByteRange>& words) {
  size_t at = word.begin;
  const auto advance = [&](size_t end, bool keep) {
    if (keep && end > at) words.push_back({at, end});
    at = end;
  };
  const bool keep_between = cut.matches != Matches::only_kept;
  for (const std::string_view match : cut.pattern.find_all(text.substr(word.begin, word.size()))) {
    const size_t begin = match.begin() - text.begin();
    if (cut.matches != Matches::joined_to_previous) advance(begin, keep_between);
    if (cut.matches != Matches::joined_to_next)
      advance(begin + match.size(), cut.matches != Matches::removed);
  }
  advance(word.end, keep_between);
}

std::vector<ByteRange> PreTokenizer::split(AlignedText& text) const {
  if (text.text.empty()) return {};
  if (space_ != " ") text.replace(" ", space_);
  const bool wants_space = leading_space_ == LeadingSpace::always ||
                           (leading_space_ == LeadingSpace::first && text.origins.front().begin == 0);
  if (wants_space && !text.text.starts_with(space_)) text.prepend(space_);

  std::vector<ByteRange> words{{0, text.text.size()}};
  for (const Cut& cut : cuts_) {
    std::vector<ByteRange> smaller;
    for (const ByteRange word : words) apply(cut, text.text, word, smaller);
    words = std::move(smaller);
  }
  return words;
}

}  // namespace patchsweep::text
