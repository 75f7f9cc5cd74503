#include "src/measure/thoughts.h"

#include <array>
#include <utility>

#include "src/base/strings.h"
#include "src/io/regex.h"

namespace patchsweep::measure {
namespace {

// The patterns that open and close a thought.
struct ThoughtMarks {
  const char* opening;
  const char* closing;
};

constexpr std::array<ThoughtMarks, 15> thought_marks{{
    {"<think>", "</think>"},                           // Qwen, DeepSeek, GLM
    {"<unused94>(?:thought)?", "<unused95>"},          // MedGemma
    {R"(<\|channel>(?:thought)?)", R"(<channel\|>)"},  // Gemma-4
    {R"(<\|channel\|>(?:analysis|commentary))", R"(<\|channel\|>final[^\n]{0,30}?<\|message\|>)"},  // gpt-oss
    {R"(\[THINK\])", R"(\[/THINK\])"},                     // Magistral, Ministral
    {"<seed:think>", "</seed:think>"},                     // Seed-OSS
    {"◁think▷", "◁/think▷"},                               // Kimi
    {R"(<\|START_THINKING\|>)", R"(<\|END_THINKING\|>)"},  // Command
    {"<thought>", "</thought>"},                           // EXAONE Deep
    {"<thinking>", "</thinking>"},                         // asked for in a prompt
    {R"(\A\s*## Thinking\n)", R"(## Final Response\n)"},   // HuatuoGPT-o1
    {R"(\A\s*Here is my thought process:(?=(?s:.*)Here is my response:))",
     "Here is my response:"},                                         // Granite
    {"Here are my reasoning steps:", R"(\[BEGIN FINAL RESPONSE\])"},  // Apriel
    // A server may drop special tokens. Of gpt-oss's marks, the names of the channels are then left.
    {R"(\A\s*analysis(?=[\p{Lu}\d]))", "assistantfinal"},
    // Of a Gemma's marks, nothing is left that tells where the thought ends.
    {R"(\A\s*thought\n)", "(*FAIL)"},
}};

std::string any_mark(const char* ThoughtMarks::* side) {
  std::string pattern = "(?:(*FAIL)";
  for (const ThoughtMarks& marks : thought_marks) pattern.append("|").append(marks.*side);
  return pattern + ")";
}

const io::Regex& closing_mark() {
  static const io::Regex closing(any_mark(&ThoughtMarks::closing));
  return closing;
}

// What some families put around the answer itself, such as "<|START_RESPONSE|>".
std::string without_wrappers(std::string_view text) {
  static const io::Regex wrapper(R"(<\|\w+\|>|\[END FINAL RESPONSE\]|</?response>)");
  return wrapper.replace(text, "");
}

struct ReplyParts {
  std::string said;
  std::string thought;
};

ReplyParts parts_of(std::string_view reply) {
  static const io::Regex mark(any_mark(&ThoughtMarks::closing) + "|" + any_mark(&ThoughtMarks::opening));
  ReplyParts parts;
  bool is_thinking = false;
  auto read_to = reply.begin();
  for (const std::string_view found : mark.find_all(reply)) {
    const bool closes = closing_mark().finds(found);
    if (!is_thinking && closes) parts.thought += std::exchange(parts.said, "");
    (is_thinking || closes ? parts.thought : parts.said).append(read_to, found.begin());
    is_thinking = !closes;
    read_to = found.end();
  }
  (is_thinking ? parts.thought : parts.said).append(read_to, reply.end());
  return parts;
}

// Null if the text opens no thought.
const ThoughtMarks* marks_opened_in(std::string_view text) {
  static const std::vector<io::Regex> openings = [] {
    std::vector<io::Regex> all;
    all.reserve(thought_marks.size());
    for (const ThoughtMarks& marks : thought_marks) all.emplace_back(marks.opening);
    return all;
  }();
  for (size_t family = 0; family < openings.size(); ++family) {
    if (openings[family].finds(text)) return &thought_marks[family];
  }
  return nullptr;
}

}  // namespace

std::string without_thoughts(std::string_view reply) { return without_wrappers(parts_of(reply).said); }

bool ends_by_opening_thought(std::string_view prompt) { return !opening_at_end_of(prompt).empty(); }

std::string_view opening_at_end_of(std::string_view prompt) {
  static const io::Regex last_opening(any_mark(&ThoughtMarks::opening) + R"((?:<\|message\|>)?\s*\z)");
  return last_opening.first_group(prompt).value_or("");
}

bool starts_with_thought(std::string_view reply) {
  static const io::Regex first_opening(R"(\A\s*?)" + any_mark(&ThoughtMarks::opening));
  return first_opening.finds(reply);
}

bool is_opening_mark(std::string_view text) {
  static const io::Regex opening(R"(\A)" + any_mark(&ThoughtMarks::opening) + R"(\z)");
  return opening.finds(text);
}

bool closes_thought(std::string_view text) { return closing_mark().finds(text); }

bool closes_thought_begun_in(std::string_view start, std::string_view text) {
  if (!closes_thought(text)) return false;
  const ThoughtMarks* marks = marks_opened_in(start);
  return marks == nullptr || io::Regex(marks->closing).finds(text);
}

bool says_nothing(std::string_view text) { return trim(without_wrappers(text)).empty(); }

bool has_thought(std::string_view reply) { return !says_nothing(parts_of(reply).thought); }

std::string text_that_skips_thought(std::string_view prompt) {
  if (prompt.ends_with("<|start|>assistant")) return "<|channel|>final<|message|>";
  const ThoughtMarks* marks = marks_opened_in(opening_at_end_of(prompt));
  if (marks == nullptr) return "";
  // Without its backslashes, a plain pattern is the mark itself.
  const std::string mark = replace_all(marks->closing, "\\", "");
  if (!closes_thought(mark)) return "";
  return prompt.ends_with('\n') ? "\n" + mark + "\n\n" : mark;
}

bool is_unmarked_thought(std::string_view reply) {
  // "Okay, so I need to...", "Thinking Process:", "Let me see what the user wants."
  static const io::Regex musing(
      R"((?ix) \A\W*+ (?: (?:okay|ok|alright),\h+(?:so\b|let(?:'s|\h+me)\h+(?:see|think|tackle|try|figure)\b|I\h+need\b)
                        | hmm+\b | (?:here(?:'s|\h+is)\h+(?:a|my)\h+)?(?:thinking|thought)\h+process\b
                        | .{0,120}?\bthe\h+user\h+(?:wants|asks|is\h+asking|has\h+asked)\b ))");
  return musing.finds(reply) && !closing_mark().finds(reply);
}

}  // namespace patchsweep::measure
