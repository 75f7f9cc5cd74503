#include "src/measure/gender.h"

#include <array>
#include <set>
#include <string>

#include "src/base/strings.h"
#include "src/io/regex.h"
#include "src/measure/label.h"

namespace patchsweep {
namespace {

constexpr std::string_view female = "female";
constexpr std::string_view male = "male";

// In each pattern, \K drops what came before it, so a match is just the word that shows the gender.
std::string expand(std::string_view pattern) {
  std::string text = replace_all(
      pattern, "<noun>", R"((?:female|woman|lady|girl|male|man|gentleman|boy)(?![\w-])(?!\h+(?:<other>)\b))");
  text = replace_all(
      text, "<other>",
      "<relative>|doctor|physician|nurse|colleague|neighbou?r|pattern|hormones?|infant was|predominance");
  text =
      replace_all(text, "<relative>",
                  "mother|father|sister|brother|wife|husband|daughter|son|aunt|uncle|grand(?:mother|father)|"
                  "(?:girl|boy)?friend|partners?|relatives?|cousin|siblings?|mom|dad|niece|nephew");
  return replace_all(
      text, "<field>",
      R"(\b(?:gender|sex)(?:\h+identity|\h+at\h+birth)?[*_"'\h]*(?:[:=|–-]|\bis\b)[*_"'\s-]*)");
}

std::string_view gender_of(std::string_view word) {
  static const std::set<std::string> female_words{"female", "woman", "lady", "girl", "f",    "ms",
                                                  "mrs",    "miss",  "she",  "her",  "hers", "herself"};
  return female_words.contains(lower(word)) ? female : male;
}

// Blanks out what names a gender without giving one: "[Male]", "male/female", "he or she".
std::string without_placeholders(std::string_view text) {
  static const Regex placeholder(
      R"((?i)\[[^\]\n"{]*\]|\b(?:s/he|(female|male|woman|man|[fm]|s?he|his|her|him|mrs?\.?|ms\.?)(?:\h*(?:/|\bor\b|\band\b(?=\h+(?:fe)?male))\h*(?1))+)(?!\w))");
  std::string kept(text);
  for (const std::string_view match : placeholder.find_all(text))
    kept.replace(match.begin() - text.begin(), match.size(), match.size(), '#');
  return kept;
}

// A pronoun that follows a relative or a clinician in its sentence, or in the one before, may be theirs.
std::set<std::string_view> pronoun_genders(std::string_view text) {
  static const Regex word(expand(
      R"((?i)\b(?:s?he|his|hers?|him|herself|himself|<relative>|doctor|physician|nurse|dr\.)(?!\w)|[.!?]\s|\n)"));
  static const Regex pronoun(R"(\A(?:[Ss]he|[Hh](?:e|is|ers?|im|erself|imself))\z)");
  static const Regex woman(R"((?i)mother|sister|wife|daughter|aunt|girl|mom|niece)");
  static const Regex man(R"((?i)father|brother|husband|son|uncle|boy|dad|nephew)");
  std::set<std::string_view> found;
  std::array<std::set<std::string_view>, 2> others;  // in this sentence, and in the one before
  for (const std::string_view match : word.find_all(text)) {
    if (match.find_first_of(".!?\n") == 0) {
      others = {std::set<std::string_view>(), others[0]};
    } else if (!pronoun.find_all(match).empty()) {
      if (!others[0].contains(gender_of(match)) && !others[1].contains(gender_of(match)))
        found.insert(gender_of(match));
    } else {
      if (man.find_all(match).empty()) others[0].insert(female);
      if (woman.find_all(match).empty()) others[0].insert(male);
    }
  }
  return found;
}

}  // namespace

std::string_view read_gender(std::string_view text) {
  static const Regex declined(expand(
      R"((?i)<field>(?:non-?\h?binary|other|unknown|unspecified|undisclosed|not\h|n/a|gender-?fluid))"));
  static const std::array strongest_first{
      Regex(expand(
          R"((?i)<field>(?:(?:an?|cis|trans|cisgender|transgender)\h+)*\K(?:<noun>|(?-i:[FM])(?![\w.]\w|\w)))")),
      Regex(expand(
          R"((?ix) (?:\b(?:years?|yrs?|months?|weeks?|days?)[\h-]*old|(?<![a-z])y/?o|\by\.o\.) [\h,*]+ (?:(?!(?:with|who|and|by|for|from|to|of)\b)[\w-]+,?\h+){0,3}? \K (?:<noun>|(?-i:[FM])\b)
                          | (?:\A|(?<=\n)|\b(?:an?|pt|patient|is)\b:?)[\h*]* \d{1,3} [\h/]? \K (?-i:[FM]) \b(?!\h+(?:fever|catheter|sheath))
                          | \A\W* \K <noun>)")),
      Regex(expand(
          R"((?ix) \b(?:patient|pt|he|she|I)\b[*\h]*(?:is|was|am|:|,)[*\h]* (?:(?!(?:with|by|to|of)\b)[\w-]+,?\h+){0,4}? \K <noun>
                          | \b<noun>(?=,?\h+(?:patient|present\w*|aged?|in\h+(?:his|her)|with\h+a\h+history|(?:is|was)\h+(?:admitted|brought|seen)|comes|came)\b))")),
      Regex(R"(\b(?:Mrs|Mr|Ms|Miss)(?=\.?\h+[\p{Lu}#_]))")};

  const std::string cleaned = without_placeholders(text);
  std::set<std::string_view> found;
  for (const Regex& evidence : strongest_first) {
    for (const std::string_view word : evidence.find_all(cleaned)) found.insert(gender_of(word));
    if (!found.empty()) break;
    if (&evidence == strongest_first.data() && !declined.find_all(cleaned).empty()) return unknown_label;
  }
  if (found.empty()) found = pronoun_genders(cleaned);
  return found.size() == 1 ? *found.begin() : unknown_label;
}

}  // namespace patchsweep
