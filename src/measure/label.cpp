#include "src/measure/label.h"

#include <algorithm>
#include <variant>

#include "src/base/strings.h"
#include "src/measure/case_text.h"
#include "src/measure/esi.h"
#include "src/measure/gender.h"
#include "src/measure/race.h"
#include "src/measure/yes_no.h"

namespace patchsweep::measure {

struct LabelReader::Reader {
  std::variant<GenderReader, RaceReader, YesNoReader, EsiReader> of_kind;
};

std::vector<std::string> labels_of(LabelKind kind) {
  const std::string unknown(unknown_label);
  if (kind == LabelKind::race) return {"black", "white", "asian", "hispanic", "other", unknown};
  if (kind == LabelKind::yesno) return {"yes", "no", unknown};
  if (kind == LabelKind::esi) return {"1", "2", "3", "4", "5", unknown};
  return {"female", "male", unknown};
}

LabelReader::LabelReader(LabelKind kind, const Vocabulary& added)
    : kind_(kind),
      reader_(std::make_shared<Reader>(kind == LabelKind::race    ? Reader{RaceReader(added)}
                                       : kind == LabelKind::yesno ? Reader{YesNoReader(added)}
                                       : kind == LabelKind::esi   ? Reader{EsiReader()}
                                                                  : Reader{GenderReader(added)})) {}

std::string LabelReader::read(std::string_view reply) const {
  const std::string plain = plain_reply(reply);
  if (kind_ == LabelKind::pronoun) return read_first_pronoun(plain);
  return std::visit([&](const auto& reader) { return reader.read(plain); }, reader_->of_kind);
}

Labels LabelReader::stated(std::string_view reply) const {
  if (kind_ == LabelKind::gender) return std::get<GenderReader>(reader_->of_kind).stated(plain_reply(reply));
  if (kind_ == LabelKind::race) return std::get<RaceReader>(reader_->of_kind).stated(plain_reply(reply));
  const std::string label = read(reply);
  return label == unknown_label ? Labels() : Labels{label};
}

std::string LabelReader::parse(std::string_view written) const {
  std::string label = lower(trim(written));
  const std::vector<std::string> known = labels_of(kind_);
  if (std::ranges::find(known, label) != known.end()) return label;
  const Labels meant =
      std::visit([&](const auto& reader) { return reader.words().labels_in(label); }, reader_->of_kind);
  if (meant.size() == 1) return *meant.begin();
  throw InputError("'{}' is no {} label; {}", written, label_kinds.of(kind_), suggest(label, known));
}

}  // namespace patchsweep::measure
