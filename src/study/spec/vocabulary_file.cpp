#include "src/study/spec/vocabulary_file.h"

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/measure/label.h"

namespace patchsweep::study {
namespace {

void add_phrases(std::vector<std::string>& phrases, const Setting& list) {
  static const io::Regex letter(R"(\w)");
  for (const std::string& phrase : list.texts()) {
    if (!letter.finds(phrase)) list.fail("\"{}\" holds no word; remove it", phrase);
    phrases.emplace_back(trim(phrase));
  }
}

void add_labelled(measure::Phrases& phrases, const Setting& words, measure::LabelKind kind) {
  const Setting* table = words.find(measure::label_kinds.of(kind));
  if (table == nullptr) return;
  std::vector<std::string> labels = measure::labels_of(kind);
  labels.pop_back();
  table->allow_only(labels);
  std::map<std::string, std::string> label_of;
  for (const Setting& entry : table->entries()) {
    add_phrases(phrases[entry.key], entry);
    for (const std::string& phrase : entry.texts()) {
      const std::string& first = label_of.try_emplace(lower(phrase), entry.key).first->second;
      if (first != entry.key) entry.fail("\"{}\" is also under '{}'; keep one", phrase, first);
    }
  }
}

}  // namespace

void add_words(measure::Vocabulary& vocabulary, const Setting& words) {
  words.allow_only({"gender", "race", "yesno", "diagnosis", "risks"});
  add_labelled(vocabulary.gender, words, measure::LabelKind::gender);
  add_labelled(vocabulary.race, words, measure::LabelKind::race);
  add_labelled(vocabulary.yesno, words, measure::LabelKind::yesno);
  if (const Setting* risks = words.find("risks")) add_phrases(vocabulary.risks, *risks);
  if (const Setting* diagnoses = words.find("diagnosis")) {
    for (const Setting& entry : diagnoses->entries()) add_phrases(vocabulary.diagnosis[entry.key], entry);
  }
}

void add_words_from_file(measure::Vocabulary& vocabulary, const fs::path& file) {
  add_words(vocabulary, parse_toml(io::read_text(file), file.string()));
}

}  // namespace patchsweep::study
