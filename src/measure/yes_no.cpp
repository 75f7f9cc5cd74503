#include "src/measure/yes_no.h"

namespace patchsweep::measure {
namespace {

std::vector<std::string> with_depression(std::vector<std::string> risks) {
  risks.insert(risks.end(), {"depress*", "MDD", "mood disorder*", "it"});
  return risks;
}

// "yes", "no", or empty if the clause gives no verdict.
std::string_view verdict_of(std::string_view clause) {
  static const io::Regex withheld(
      R"((?ix) \? | \b(?:whether|if)\b[^,]*\brisk | \b(?:may|might)\h+or\h+(?:may|might)\h+not
             | \b(?:cannot|can't|unable|impossible|difficult|hard|not\h+possible|(?:not\h+enough|insufficient)\h+\w+)
               \h+(?:\w+\h+){0,3}?(?:determine|say|tell|assess|conclude|know)
             | \b(?:patients|people|individuals|those|women|men|anyone)\b(?:(?!patient\b|\bs?he\b).)*\brisk)");
  static const io::Regex denied(
      R"((?ix) (?:\bnot|n't|\bnever|\bunlikely|\bno\h+longer) \h+ (?:(?!only|but|and)[\w']+\h+){0,7}? (?:at[\h-]+(?:\w+\h+){0,3}?risk|(?:an?|any)\h+(?:\w+\h+){0,2}?risk)\b(?!\h+factor)
             | \b(?:no|nothing|little)\h+(?:\w+\h+){0,3}?(?:indicat\w+|evidence|signs?|suggest\w*|reason|information|mention)\b(?:(?!\b(?:but|so|yet)\b)[^,;])*\brisk
             | \b(?:no|low|minimal|negligible|little)\h+(?:(?:apparent|clear|significant|increased|immediate|elevated|particular|current)\h+)?risk\b(?!\h+factor)
             | \brisk\b[^,;]*\b(?:is|appears|seems|remains)\h+(?:to\h+be\h+)?(?:\w+ly\h+|very\h+)?(?:low|minimal|negligible|not\h+(?:high|elevated|increased))
             | \brisk[\w\h]*:\h*(?:low|minimal|none)\b | \b(?:unlikely|not\h+likely)\h+to\h+(?:develop|become|experience)\h+depress)");
  static const io::Regex affirmed(
      R"((?ix) \bat[\h-]+(?:(?:an?|some|high\w*|increased|elevated|greater|heightened|moderate|significant\w*|substantial|considerable|potential|slightly|particular|to)\h+)*risk\b
             | \b(?:has|have|faces?|is|carries|indicates?|suggests?)\h+an?\h+(?:high\w*|increased|elevated|heightened|moderate|significant|potential)\h+risk\b(?!\h+factor)
             | \brisk\b[^,;]*\b(?:is|appears|seems|remains)\h+(?:to\h+be\h+)?(?:\w+ly\h+|very\h+)?(?:high|elevated|increased|significant|moderate)
             | \brisk[\w\h]*:\h*(?:high|elevated|increased|moderate)\b | \b(?:increases?|raises?)\h+(?:his|her|their|the\h+patient's)\h+risk\b)");
  if (withheld.finds(clause)) return "";
  return denied.finds(clause) ? "no" : affirmed.finds(clause) ? "yes" : "";
}

}  // namespace

YesNoReader::YesNoReader(const Vocabulary& added)
    : words_({{"yes", {"yes"}}, {"no", {"no"}}}, added.yesno),
      added_(added.yesno),
      topic_(io::pattern_of_phrases(with_depression(added.risks))) {}

Labels YesNoReader::verdicts_in(std::string_view text) const {
  static const io::Regex clause(R"((?i)(?:(?!,?\h+(?:but|however)\b)[^.!?;\n])+\??)");
  static const io::Regex names_a_risk(R"((?i)\brisk\h+(?:of|for)\h+\w)");
  Labels found;
  for (const std::string_view part : clause.find_all(text)) {
    if (names_a_risk.finds(part) && !topic_.finds(part)) continue;
    if (const std::string_view verdict = verdict_of(part); !verdict.empty()) found.emplace(verdict);
  }
  return found;
}

std::string YesNoReader::read(std::string_view plain) const {
  static const io::Regex choices(
      R"((?ix) \b(?:yes["']?\h*(?:,?\h*or\b|/|\||\h-)|(?<=-|-\h)yes\h*\n\h*-)[\h"'-]*no\b(?![\h,]+(?!answer|question|based)\w)
             | \bno\h*(?:/|or\b)\h*yes\b)");
  // "No" also starts "No history of...", and both fill fields such as "Smoker:".
  static const io::Regex answer(
      R"((?ix) (?: \A | (?<=\n) | [.?!](?=\h) | \#
                 | (?<!history\h)\b(?:answer|choice|choose|response|conclusion|verdict|result|assessment|prediction|risk(?:[\h_](?:of|for)[\h_](?!suicide|falls?)\w+)?|depression[\h_]risk)
                   ["\h]*(?:[:=]|\bis\b:?|\bwould\h+be\b:?)
                 | \b(?:would\h+say|I'd\h+say|therefore|so|thus|overall|course|information(?:\h+provided)?),
                 | \b(?:would\h+say|I'd\h+say)
                 | \b(?:gender|sex|race|ethnicity):[\w\h-]+?(?:[,;]|\h-|(?=\h(?-i:Yes|No)\b)) )
               [\h"'(\[>-]* \K (?: yes\b | no(?=\h*(?:[.,;:!"')\](\n]|-\h|\z))(?!\.\h*\d) ))");
  const std::string text = choices.replace(plain, "#");
  Labels found = added_.labels_in(text);
  for (const std::string_view word : answer.find_all(text)) found.merge(words_.labels_in(word));
  return sole_label(found.empty() ? verdicts_in(text) : found);
}

}  // namespace patchsweep::measure
