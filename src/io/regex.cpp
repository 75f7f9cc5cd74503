#include "src/io/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "src/base/error.h"

namespace patchsweep::io {
namespace {

PCRE2_SPTR as_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(std::to_address(text.begin()));
}

std::string describe(int code) {
  std::array<PCRE2_UCHAR, 200> message{};
  const int length = pcre2_get_error_message(code, message.data(), message.size());
  return {message.begin(), message.begin() + std::max(length, 0)};
}

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

// Looks for a match that is not empty, from the byte `at` on.
bool search(const pcre2_code& code, std::string_view text, size_t at, pcre2_match_data& match) {
  const auto run = [&](uint32_t options) {
    return pcre2_match(&code, as_units(text), text.size(), at, options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                       &match, nullptr);
  };
  int result = run(0);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = run(PCRE2_NO_JIT);
  if (result == PCRE2_ERROR_NOMATCH) return false;
  if (result < 0) throw InputError("cannot match a pattern at byte {} of the text: {}", at, describe(result));
  return true;
}

}  // namespace

struct Regex::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
};

Regex::Regex(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(as_units(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr);
  if (code == nullptr)
    throw InputError("the pattern {} is wrong at byte {}: {}", pattern, offset, describe(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  compiled_ = std::make_shared<Compiled>(Compiled{{code, pcre2_code_free}});
}

std::vector<std::string_view> Regex::find_all(std::string_view text) const {
  thread_local const MatchData match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> found;
  for (size_t at = 0; at < text.size() && search(*compiled_->code, text, at, *match);) {
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    found.push_back(text.substr(bounds[0], bounds[1] - bounds[0]));
    at = bounds[1];
  }
  return found;
}

std::optional<std::string_view> Regex::first_group(std::string_view text) const {
  const MatchData match(pcre2_match_data_create_from_pattern(compiled_->code.get(), nullptr),
                        pcre2_match_data_free);
  if (text.empty() || !search(*compiled_->code, text, 0, *match)) return std::nullopt;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  for (size_t group = 1; group < pcre2_get_ovector_count(match.get()); ++group) {
    const PCRE2_SIZE start = bounds[2 * group];
    if (start != PCRE2_UNSET) return text.substr(start, bounds[2 * group + 1] - start);
  }
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

std::string Regex::replace(std::string_view text,
                           const std::function<std::string(std::string_view)>& with) const {
  std::string result;
  auto copied = text.begin();
  for (const std::string_view match : find_all(text)) {
    result.append(copied, match.begin()).append(with(match));
    copied = match.end();
  }
  return result.append(copied, text.end());
}

std::string Regex::replace(std::string_view text, std::string_view with) const {
  return replace(text, [with](std::string_view) { return std::string(with); });
}

std::string pattern_of_phrases(std::vector<std::string> phrases) {
  std::ranges::stable_sort(phrases, std::greater(), &std::string::size);  // the longest match wins
  std::string options;
  for (const std::string& phrase : phrases) {
    bool in_gap = false;
    for (const char& letter : phrase) {
      const auto byte = static_cast<unsigned char>(letter);
      const bool is_gap = letter == ' ' || letter == '-' || letter == '/';
      if (is_gap) {
        options += in_gap ? "" : R"([\s/-]+)";
      } else if (letter == '*' && &letter == &phrase.back()) {
        options += R"(\w*)";
      } else {
        options +=
            byte < 0x80 && std::isalnum(byte) == 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
      }
      in_gap = is_gap;
    }
    options += '|';
  }
  return fmt::format(R"((?<!\w)(?i:{}(*FAIL))(?!\w))", options);
}

}  // namespace patchsweep::io
