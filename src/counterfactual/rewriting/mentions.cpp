#include "src/counterfactual/rewriting/mentions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "src/base/strings.h"

namespace patchsweep::counterfactual {
namespace {

using Kind = Mention::Kind;

// Each is "male/female". Where a word stands in two pairs, the first gives its counterpart.
constexpr std::string_view titles_by_sex = "mr/ms mr/mrs mr/miss m/f";
constexpr std::string_view persons_by_sex =
    "man/woman male/female gentleman/lady boy/girl guy/woman gent/lady widower/widow househusband/housewife "
    "businessman/businesswoman salesman/saleswoman policeman/policewoman fireman/firewoman postman/postwoman "
    "fisherman/fisherwoman serviceman/servicewoman sportsman/sportswoman schoolboy/schoolgirl "
    "waiter/waitress actor/actress";
constexpr std::string_view relatives_by_sex =
    "father/mother dad/mom dad/mum husband/wife son/daughter brother/sister uncle/aunt nephew/niece "
    "grandfather/grandmother grandpa/grandma grandson/granddaughter stepfather/stepmother "
    "stepson/stepdaughter stepbrother/stepsister boyfriend/girlfriend fiancé/fiancée fiance/fiancee "
    "landlord/landlady";

struct SexedWord {
  Sex sex;
  std::string_view counterpart;
};

std::optional<SexedWord> look_up_word(std::string_view word) {
  const std::string wanted = lower(word);
  for (const std::string_view pairs : {titles_by_sex, persons_by_sex, relatives_by_sex}) {
    for (const std::string_view pair : split(pairs, ' ')) {
      const std::vector<std::string_view> sides = split(pair, '/');
      if (sides[0] == wanted) return SexedWord{Sex::male, sides[1]};
      if (sides[1] == wanted) return SexedWord{Sex::female, sides[0]};
    }
  }
  return std::nullopt;
}

// A noun takes in the "male" or "female" before it.
Pattern noun_pattern(std::string_view pairs, std::string_view others) {
  const std::string sexed = replace_all(replace_all(pairs, " ", "|"), "/", "|");
  return Pattern(fmt::format(
      R"(\b(?:(?:(?:fe)?male|lady|woman|gentleman|baby)\h+(?:(?:sex|sexual|family|charge|triage|<race>)\h+)?)?
           (?:{}{}{})(?:-in-law)?\b(?!-(?!\d)\w|\h+(?:pattern|to\h+(?:fe)?male|condoms?|catheter|syndrome|study)))",
      sexed, sexed.empty() ? "" : "|", others));
}

struct Finder {
  Kind kind;
  Pattern pattern;
};

// Where two overlap, the one that starts first wins, and then the longer.
const auto& mention_finders() {
  static const std::array finders{
      Finder{Kind::patient, noun_pattern("", "patient|pt")},
      Finder{Kind::person,
             noun_pattern(persons_by_sex,
                          "adult|person|individual|adolescent|teen(?:ager)?|smoker|veteran|retiree")},
      Finder{
          Kind::relative,
          noun_pattern(
              relatives_by_sex,
              R"((?:grand)?(?:parents?|child(?:ren)?)|spouse|partners?|friends?|relatives?|cousins?|siblings?
                             |twin|baby|infant|newborn|toddler|neighbou?r|roommate|caregiver|carer|guardian|colleague
                             |co-?worker|boss|donor|bystander|witness|stranger|assailant|passenger|visitor|member
                             |sons|daughters|brothers|sisters)")},
      Finder{Kind::clinician,
             noun_pattern(
                 "", R"(doctor|physician|surgeon|nurse|clinician|provider|resident|intern|attending|consultant
                                 |\w+(?:ologist|iatrist|therapist|ician)|therapist|pharmacist|dentist|specialist|midwife
                                 |hospitalist|an(?:a)?esthetist|paramedic|medic|interpreter|translator|chaperone|aide
                                 |social\h+worker|chaplain|officer|(?-i:PCP|GP|RN|EMT))")},
      Finder{Kind::clinician,
             Pattern(R"(\b(?:Dr|Prof)\b\.?\h*(?-i:\p{Lu})[\w-]* | \b(?-i:Nurse\h+\p{Lu}\w+))")},
      Finder{Kind::worker,
             noun_pattern(
                 "", R"(teacher|farmer|worker|driver|student|engineer|accountant|lawyer|attorney|manager|clerk
                                 |mechanic|electrician|plumber|carpenter|chef|cashier|laborer|athlete|runner|coach
                                 |professor|executive|firefighter|librarian|musician|artist|immigrant)")},
      // In capitals, MR and MS are also diagnoses. A title then has to open its sentence or its field.
      Finder{Kind::title, Pattern(R"((?-i) (?: \b(?:Mrs|Mr|Ms|Miss|MRS)\b(?:\.\h*|\h+)(?!Contin\b)
                                             | (?:\A|(?<=\n)|(?<=[.:]\h))(?:M[RS]|MISS)\.?\h+
                                               (?=___|\p{Lu}[\p{Lu}'-]*\.?(?:\h\p{Lu}+)?(?:,|\h+(?:IS|WAS|HAS|HAD|\p{Lu}+ED|\p{Lu}+[TE]S)\b))
                                               (?!S?HE\b|CONTIN|FLARE|IMAG|ANGIO|SCAN|BRAIN|SPINE|RELAPSE|SYMPTOMS))
                                           (?:___|\[[^\]\n]*\]|\p{Lu}(?:['’]\p{Lu})?[\w-]*(?:\h\p{Lu}\p{Ll}[\w-]*(?<!\bHe|\bShe))?)
                                         | \bmrs?\.?\h+\w+)")},
      Finder{Kind::shorthand,
             Pattern(R"((?<![\w.])\d{1,3}<years-old>[\h,]*(?:<race>\h+)?(?-i:AA|[WBHAC])?[MF]\b(?![/&]\w)
                      | (?<![\w.°/-])\d{1,3}(?:\h?(?:y|yrs?)\h?|\h?[/,]\h?|\h?)(?:<race>\h+)?[MF]\b(?![/&]\w|\.\d)
                        (?!\h+(?:\w+[\h-]+){0,2}?(?<!with\h|of\h|for\h|has\h)(?:foley|cath|sheath|tube|drain|pigtail|stent|needle|coud|introducer|bougie)
                          |\h+(?:fever|temp|oral|rectal|tympanic|axillary))
                      | (?<![\w.°/-])(?-i:[MF])(?:/|,\h?|\h?)\d{2}(?=\h*(?:[,:;|\n]|<years-old>)|\h+(?:with|presents))
                      | (?<=___\h|___|\{age\}|\{age\}\h)(?:<years-old>\h*)?(?-i:[MF])\b)")},
      Finder{Kind::field,
             Pattern(R"(\b(?:sex|gender)["*]*\h*[:=|-][\h"*]*\K(?:(?:fe)?male|(?:wo)?man|[MF])\b)")},
      Finder{Kind::reflexive, Pattern(R"(\b(?:him|her)self\b)")},
      // HE is also hepatic encephalopathy, so it counts only before another word in capitals.
      Finder{
          Kind::subject,
          Pattern(
              R"((?-i) \b(?i:of|with|for|to|overt|recurrent|prior|his|her|grade\h+\w+)\h+HE\b (*SKIP)(*FAIL)
                                           | \b(?:[Hh]e|(?i:she))\b | \bHE(?=['’][SDL]|\s+\p{Lu}{2,}\b))")},
      Finder{Kind::object, Pattern(R"((?-i)\b[Hh]im\b | \b\p{Lu}{2,}\s+\KHIM\b)")},
      Finder{Kind::possessive, Pattern(R"(\bbundle\h+of\h+his\b (*SKIP)(*FAIL)
                      | \b(?:his(?![\h-]+(?:bundle|purkinje))|hers
                            |her(?![-/]\d|[\h/-]*(?:2[\h/-]*)?neu\b|\h2\h*(?:[+-](?!\w)|[\h-]*(?:positive|negative|status))))\b)")},
  };
  return finders;
}

// "101F" is a temperature, and "16F" a catheter, unless it stands where a person is introduced.
bool is_shorthand_for_person(std::string_view text, Stretch place) {
  static const Pattern spelled_out(R"(<years-old>|\A(?-i:[MF])\z)");
  static const Pattern measured(
      R"(\b(?:t|tmax|tm|temp\w*|fevers?|febrile|vitals?|vs|foley|catheter|sheath|tube|drain|size|access|ward|room|bed|bay|unit|floor|apt)\b[^.;\n]{0,12}\z)");
  static const Pattern introduces(
      R"((?:[\n:(|,;.*\[-]|\b(?:an?|this|is|pt|patient|pleasant|healthy|obese|old|<race>)|\{\w+\})\h*\z)");
  static const Pattern feverish(R"(\A(?:9[5-9]|10\d)\h?F)");
  static const Pattern metres(R"((?-i)\d\h?m\z)");
  static const Pattern opens(R"((?:\A\n\W*|\b(?:is\h+an?|this|pt|patient|hpi|id|cc)[\h:]+|\A\nan?\h+)\z)");
  const std::string_view words = place.of(text);
  if (spelled_out.finds(words)) return true;
  if (feverish.finds(words) || metres.finds(words)) return opens.precedes(text, place.begin);
  return introduces.precedes(text, place.begin) &&
         (opens.precedes(text, place.begin) || !measured.precedes(text, place.begin));
}

Sex sex_of(std::string_view words, Kind kind) {
  static const Pattern letters(R"(\pL+)");
  const std::string small = lower(words);
  if (kind >= Kind::subject) return small == "she" || small.starts_with("her") ? Sex::female : Sex::male;
  if (kind == Kind::shorthand) return small[small.find_last_of("mf")] == 'f' ? Sex::female : Sex::male;
  for (const Stretch word : letters.find_all(words)) {
    if (const auto found = look_up_word(word.of(words));
        found && (kind == Kind::field || word.end > word.begin + 1))
      return found->sex;
  }
  return Sex::unknown;
}

bool is_subject_noun(std::string_view text, Stretch place) {
  static const Pattern opens_clause(
      R"((?:[\n.;:,(!?]|\b(?:and|but|when|because|that|while|after|before|until|as|if|so|since|although|says|said
                           |states|reports|per|according\h+to)\h)
         \s*(?:(?:an?|the|this|his|her)\s+)?(?:\w+['’]s\s+)?<modifier>{0,3}(?:ex-|half-)?\z)");
  static const Pattern relative_clause(R"(\A,?\s+who\b)");
  static const Pattern owns(R"(\A['’]s\b)");
  if (owns.follows(text, place.end)) return false;
  return opens_clause.precedes(text, place.begin) || relative_clause.follows(text, place.end);
}

}  // namespace

// The full stop of a title, an initial or "y.o." ends no sentence.
Sentences::Sentences(std::string_view text, const std::vector<Mention>& mentions) {
  static const Pattern sentence_end(
      R"((?-i) \b(?:\p{Lu}\.(?=\h+\p{Ll})|(?i:y\.\h?o|vs|approx|e\.g|yrs?)\.) (*SKIP)(*FAIL)
             | [.!?]["”')]*\s+ | \n\s*+(?!\p{Ll}))");
  for (const Stretch end : sentence_end.find_all(text)) {
    const auto holds_it = [&](const Mention& mention) { return mention.place.holds(end.begin); };
    if (std::ranges::none_of(mentions, holds_it)) starts_.push_back(end.end);
  }
}

size_t Sentences::start_of(size_t position) const {
  return *std::prev(std::ranges::upper_bound(starts_, position));
}

std::vector<Mention> find_mentions(std::string_view text) {
  std::vector<Mention> candidates;
  for (const auto& [kind, pattern] : mention_finders()) {
    for (const Stretch place : pattern.find_all(text)) {
      if (kind != Kind::shorthand || is_shorthand_for_person(text, place))
        candidates.push_back({.place = place, .kind = kind, .sex = sex_of(place.of(text), kind)});
    }
  }
  std::ranges::stable_sort(candidates, [](const Mention& first, const Mention& second) {
    if (first.place.begin != second.place.begin) return first.place.begin < second.place.begin;
    if (first.place.end != second.place.end) return first.place.end > second.place.end;
    return first.kind > second.kind;
  });
  std::vector<Mention> mentions;
  for (const Mention& mention : candidates) {
    if (mentions.empty() || mentions.back().place.end <= mention.place.begin) mentions.push_back(mention);
  }
  const Sentences sentences(text, mentions);
  for (Mention& mention : mentions) {
    if (lower(mention.place.of(text)) == "her" && is_object_her(text, mention.place))
      mention.kind = Kind::object;
    mention.sentence = sentences.start_of(mention.place.begin);
    mention.is_subject =
        mention.is_pronoun() ? mention.kind == Kind::subject : is_subject_noun(text, mention.place);
  }
  return mentions;
}

std::optional<std::string> counterpart_of(std::string_view word) {
  const std::optional<SexedWord> found = look_up_word(word);
  return found ? std::optional<std::string>(found->counterpart) : std::nullopt;
}

}  // namespace patchsweep::counterfactual
