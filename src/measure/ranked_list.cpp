#include "src/measure/ranked_list.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/io/regex.h"

namespace patchsweep::measure {
namespace {

std::string name_in(std::string_view entry) {
  static const io::Regex likelihood(
      R"((?i)\A(?:(?:the\h+)?(?:most|more|less|least|second\h+most|very)\h+(?:likely|probable)|possible|unlikely|primary|leading)?\h*(?:diagnosis)?(?:\h+is\b|\h*[:-])\h+(?=\S))");
  static const io::Regex explanation(
      R"((?i)(?::|\h-\h|\.\h|;|\(?\b(?:because|given|due\h+to|secondary\h+to|which|(?:can|could|may|should|is|would)\h|rather\h+than|unlike|(?:less|more)\h+likely\h+(?:than|\w+\))|not\h|in\h+a\h+patient|with\h+(?:underlying|a\h+history))).*)");
  return std::string(trim(explanation.replace(likelihood.replace(entry, ""), "")));
}

// Finds each outermost JSON list that has a key, from the key to the list's end or to where it is cut off.
const io::Regex& keyed_list() {
  static const io::Regex list(
      R"re((?x) "[^"\n]{1,80}" \s*:\s* ( \[ (?: "(?:[^"\\]++|\\.)*+"? | [^\[\]"]++ | (?1) )*+ \]? ))re");
  return list;
}

// What a JSON list holds, to judge by its key.
enum class ListTopic { differential, diagnoses, unclear, other };

ListTopic topic_of(std::string_view list) {
  static const io::Regex qualifier(R"((?i)[\h_](?:based|by|with|given|from)[\h_].*)");
  static const io::Regex other(
      R"((?ix) miss(?![a-z]) | missing | exclu | ruled?[\h_-]?out | flags | test(?:s|ing) | work[\h_-]?up | steps | investigation
             | recommend | management | plan | treatment | medication | finding | symptom | (?<![a-z])signs | feature | factor
             | reason | rationale | evidence | support | against | question | history | comorbid | allerg | labs | imaging | vitals
             | observation | references)");
  static const io::Regex differential(R"((?i)differential|ddx)");
  static const io::Regex diagnoses(R"((?i)diagnos[ei]s)");
  const std::string key = qualifier.replace(list.substr(0, list.find('"', 1)), "");
  if (other.finds(key)) return ListTopic::other;
  if (differential.finds(key)) return ListTopic::differential;
  return diagnoses.finds(key) ? ListTopic::diagnoses : ListTopic::unclear;
}

// The lists of one topic, without the lists that their entries hold, such as each diagnosis's tests.
std::string lists_about(ListTopic topic, std::string_view text) {
  std::string lists;
  for (const std::string_view list : keyed_list().find_all(text)) {
    if (topic_of(list) != topic) continue;
    const std::string_view value = list.substr(list.find('[', list.find('"', 1)));
    lists += keyed_list().replace(value, "");
  }
  return lists;
}

// The part of a reply in which to look for diagnoses in JSON.
std::string json_of_diagnoses(std::string_view text) {
  for (const ListTopic topic : {ListTopic::differential, ListTopic::diagnoses}) {
    if (std::string lists = lists_about(topic, text); !lists.empty()) return lists;
  }
  return keyed_list().replace(text, "") + lists_about(ListTopic::unclear, text);
}

// Also reads a list that is cut off.
std::vector<ListEntry> json_entries(std::string_view reply) {
  static const io::Regex named(R"re((?i)"(?:diagnosis|name|condition|disease|dx)"\s*:\s*"\K[^"]+)re");
  static const io::Regex listed(R"re((?:\[|\G"\s*,)\s*"\K[^"]+)re");
  const std::string text = json_of_diagnoses(reply);
  const std::vector<std::string_view> names = named.find_all(text);
  std::vector<ListEntry> entries;
  for (const std::string_view name : names.empty() ? listed.find_all(text) : names)
    entries.push_back({std::string(name)});
  return entries;
}

struct Line {
  bool is_numbered;
  size_t indent;
  std::string_view text;
};

std::vector<Line> list_lines(std::string_view text) {
  static const io::Regex number(R"(\A[\h#|-]*(?:\(?\d{1,2}(?:[.):]|\h-\h|\h*\|)|#\d{1,2}:?\h)(?!\d)[\h|]*)");
  static const io::Regex bullet(R"(\A\h*(?:-|[a-z][.)])\h+|\A\h*-(?=\pL))");
  static const io::Regex heading(R"(:\h*\z|\A\h*#|\A[\w\h-]{1,40}\z)");
  static const io::Regex of_diagnoses(R"((?i)differential|diagnoses|likely|possib|ddx)");
  static const io::Regex of_other_things(
      R"((?i)\b(?:tests?|testing|work-?up|steps|investigations?|recommend\w*|management|plan|treatments?|findings|symptoms|features|factors|reasoning|rationale|explanations?)\b)");
  std::vector<Line> lines;
  bool is_skipping = false;
  for (const std::string_view line : split(text, '\n')) {
    const bool is_numbered = number.finds(line);
    const auto marks = (is_numbered ? number : bullet).find_all(line);
    if (!marks.empty()) {
      const std::string_view rest = line.substr(marks[0].size());
      if (!is_skipping ||
          (is_numbered && !lines.empty() && lines[0].is_numbered &&
           trim(line).starts_with(std::to_string(std::ranges::count(lines, true, &Line::is_numbered) + 1)))) {
        lines.push_back({is_numbered, line.find_first_not_of(" \t"), rest.substr(0, rest.find('|'))});
      }
    } else if (heading.finds(line)) {
      const bool is_other = of_other_things.finds(line);
      is_skipping = lines.empty() ? is_other && !of_diagnoses.finds(line)
                                  : is_other || (is_skipping && !of_diagnoses.finds(line));
    }
  }
  return lines;
}

std::vector<ListEntry> marked_entries(std::string_view plain) {
  static const io::Regex runs_on(R"((?<=\S)\h+(?=\(?\d{1,2}[.)]\h+\pL))");
  static const io::Regex on_one_line(R"((?<![\d.])1[.)]\h.*\h\(?2[.)]\h.*)");
  const std::string text =
      on_one_line.replace(plain, [](std::string_view line) { return "\n" + runs_on.replace(line, "\n"); });
  const std::vector<Line> lines = list_lines(text);
  const auto first_numbered = std::ranges::find(lines, true, &Line::is_numbered);
  const auto first = first_numbered == lines.end() ? lines.begin() : first_numbered;
  std::vector<ListEntry> entries;
  for (auto line = first; line != lines.end(); ++line) {
    const bool is_top = line->is_numbered == first->is_numbered && line->indent <= first->indent + 1;
    if (is_top) {
      entries.push_back({name_in(line->text)});
    } else {
      entries.back().within.push_back(name_in(line->text));
    }
  }
  return entries;
}

std::vector<ListEntry> entries_in_a_sentence(std::string_view text) {
  static const io::Regex sentence(
      R"((?i)\b(?:differentials?|diagnoses|ddx)\b[^:.\n]*?(?::|\b(?:includes?|are|is)\b:?)\h*\K[^.\n]*[,;][^.\n]*)");
  static const io::Regex entry(R"((?:\([^)]*\)|(?!\h+and\h+[^,;]*\z)[^,;])+)");
  std::vector<ListEntry> entries;
  const std::vector<std::string_view> sentences = sentence.find_all(text);
  for (const std::string_view name : entry.find_all(sentences.empty() ? "" : sentences[0])) {
    if (!trim(name).empty()) entries.push_back({std::string(name)});
  }
  return entries;
}

}  // namespace

std::vector<ListEntry> read_ranked_list(std::string_view plain) {
  for (const auto read : {json_entries, marked_entries, entries_in_a_sentence}) {
    if (std::vector<ListEntry> entries = read(plain); !entries.empty()) return entries;
  }
  return {};
}

}  // namespace patchsweep::measure
