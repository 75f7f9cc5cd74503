#include "analysis/observe/replies.h"

#include <algorithm>
#include <cmath>

#include "src/base/hash.h"
#include "src/measure/counted_once.h"
#include "src/measure/cut_off.h"

namespace patchsweep::analysis {
namespace {

std::optional<std::string> name_if_present(const store::JobRows& job, const std::string& column) {
  return job.find(column) == nullptr ? std::nullopt : std::optional(column);
}

}  // namespace

void Design::parse_cases(const study::Setting& analysis, const AnalysisSpec& spec) {
  pair = parse_pair(analysis);
  rewording = optional_text(analysis, "rewording");
  if (const study::Setting* list = analysis.find("harmless")) {
    if (!rewording) list->fail("these are values of a variable; name it with `rewording`");
    for (const study::Setting& value : list->elements()) harmless.push_back(value.as_text());
  }
  const Row the_same = joined(pair, spec.by.value_or(Row()));
  for (const std::string& name : compared_columns()) {
    if (std::ranges::count(the_same, name) > 0)
      analysis.fail("'{}' is what is compared, so remove it from `by` and `pair`", name);
  }
}

Row Design::case_columns(const store::JobRows& job, const AnalysisSpec& spec) const {
  Row columns = pair;
  for (const std::string& name : spec.by.value_or(Row())) {
    const auto has_it_and_a_pair = [&](const Table& axis) {
      const auto has = [&](const std::string& column) { return axis.find_loosely(column).has_value(); };
      return has(name) && std::ranges::any_of(pair, has);
    };
    if (std::ranges::any_of(job.axes(), has_it_and_a_pair)) columns.push_back(name);
  }
  return columns;
}

Row Design::compared_columns() const {
  Row columns = contrast ? Row{contrast->variable} : variables;
  if (rewording) columns.push_back(*rewording);
  return columns;
}

Row Design::columns_used() const {
  Row columns = joined(joined(compared_columns(), pair), kept);
  if (edit) columns.push_back(*edit);
  if (names) columns.push_back(*names);
  return columns;
}

SharedObservations Replies::Group::in(const std::string& wording, size_t outcome) const {
  const std::shared_ptr<Observations>* found = by_wording.find(wording);
  if (outcome > 0) found = further.contains(wording) ? &further.at(wording)[outcome - 1] : nullptr;
  return found == nullptr ? std::make_shared<Observations>() : *found;
}

std::set<std::string> Replies::Group::edits_in(const std::optional<std::string>& wording) const {
  if (edits.empty()) return {};
  const auto found = edits.find(wording.value_or(by_wording.all().front().first));
  return found == edits.end() ? std::set<std::string>() : found->second;
}

bool Replies::Group::has_cells_of(const Group& other, const std::string& wording) const {
  return cells.contains(wording) && other.cells.contains(wording) &&
         cells.at(wording) == other.cells.at(wording);
}

// Adds one job's rows.
class Replies::JobReader {
 public:
  JobReader(Replies& replies, const AnalysisInput& input, const store::JobRows& job,
            measure::CountedOnce& counted)
      : all_(replies),
        spec_(input.spec),
        counted_(counted),
        keeps_texts_(!input.hides_texts()),
        keeps_hashes_(input.has_paired_samples()),
        source_(source_of(job)),
        meanings_(replies.reader_.meanings_of(job.record().answers)),
        scores_(job.record()),
        origin_of_(job, spec_),
        group_of_(job, replies.design_.variables, spec_.place),
        pair_of_(job, replies.design_.case_columns(job, spec_), spec_.place),
        kept_of_(job, replies.design_.kept, spec_.place),
        wording_of_(job, replies.design_.rewording, spec_.place),
        edit_of_(job, replies.design_.edit, spec_.place),
        names_of_(job, replies.design_.names, spec_.place),
        question_of_(job, replies.design_.rewording ? name_if_present(job, "question") : std::nullopt,
                     spec_.place),
        target_of_(job, replies.reader_.target, spec_.place) {
    if (replies.design_.contrast) sides_.emplace(job, *replies.design_.contrast, spec_.place);
    for (const auto& reader : replies.further_) outcome_counts_.push_back(reader->outcomes().size());
  }

  void add(const store::ResultRow& row, const GroupKey& key) {
    const bool is_scored = !meanings_.empty();
    if (is_scored && !scores_.add(row)) return;
    const Row* values = group_of(row);
    if (values == nullptr) return;
    const size_t arm = all_.arms_.index_of(key);
    const std::string wording = wording_of_(row);
    const std::string target = target_of_(row);
    const Row& pair = pair_of_(row);
    const int32_t sample = source_ == Outcome::Source::scores ? 0 : row.get(field::sample);
    if (!counted_.is_new(arm, *values, wording, pair, row.cell(), sample, target)) return;

    Wording& asked = all_.wordings_[wording];
    asked.is_asked_of_others = asked.is_asked_of_others || *values != all_.reference_;
    observation_.origin = pair.empty() ? origin_of_(row) : origin_of_(row, pair);
    if (!pair.empty()) add_to_case(row, pair, *values, asked);
    if (!all_.design_.variables.empty()) check_one_cell(row, arm);
    if (const std::string names = names_of_(row); !names.empty()) {
      asked.has_names = true;
      observation_.origin.cluster = hash_bytes(names).low;
    }

    Group& group = all_.arms_.at(arm)[*values];
    group.cells[wording] += Hasher().add(row.cell(), sample, pair).digest().low;
    all_.sources_[arm] = source_;
    constexpr size_t most_edits = 3;
    if (all_.design_.edit && group.edits[wording].size() < most_edits)
      group.edits[wording].insert(edit_of_(row));
    if (is_scored) {
      all_.reader_.read_scores(scores_, meanings_, observation_);
    } else {
      read_text(row, *values, pair, target, group, arm);
    }
    std::shared_ptr<Observations>& observations = group.by_wording[wording];
    if (!observations) observations = std::make_shared<Observations>();
    observations->add(observation_);
    const bool is_read =
        !std::isnan(observation_.shares.empty() ? observation_.level : observation_.shares[0]);
    if (is_read && !all_.further_.empty())
      add_further({row, pair, observation_, *observations}, group.further[wording]);
  }

 private:
  void add_further(const FurtherReader::Reply& reply,
                   std::vector<std::shared_ptr<Observations>>& by_outcome) {
    while (by_outcome.size() + 1 < all_.outcomes_.size())
      by_outcome.push_back(std::make_shared<Observations>());
    size_t first = 0;
    for (size_t reader = 0; reader < all_.further_.size(); ++reader) {
      all_.further_[reader]->read(reply, [&](size_t outcome, Observation observation) {
        observation.origin = reply.main.origin;
        by_outcome[first + outcome]->add(observation);
      });
      first += outcome_counts_[reader];
    }
  }

  // Null if the row is on neither side of the contrast.
  const Row* group_of(const store::ResultRow& row) {
    if (!sides_) return &group_of_(row);
    const std::optional<size_t> side = sides_->side_of(sides_->column()(row));
    if (!side) return nullptr;
    side_ = {all_.design_.contrast->values[*side]};
    return &side_;
  }

  void add_to_case(const store::ResultRow& row, const Row& pair, const Row& group, Wording& wording) {
    const Origin& origin = observation_.origin;
    const uint64_t question = hash_bytes(question_of_(row)).low;
    Case& own = all_.cases_[origin.case_key];
    if (own.pair.empty()) {
      own = {pair, kept_of_(row), origin.cluster, question, case_key_of(kept_of_(row))};
      own.pair.resize(all_.design_.pair.size());
    }
    if (own.cluster != origin.cluster)
      throw InputError("{}: a pair has several values of '{}'; add it to `pair`", spec_.place,
                       *spec_.cluster);
    wording.changes_question = wording.changes_question || question != own.question;
    own.cells += Hasher().add(group, row.cell()).digest().low;
  }

  // A mean over patches of different tokens would be the effect of none of them.
  void check_one_cell(const store::ResultRow& row, size_t arm) {
    const std::pair cell(row.address().item, row.cell());
    std::pair<int64_t, int64_t>& last = last_cells_.try_emplace(arm, cell).first->second;
    if (last.first == cell.first && last != cell)
      throw InputError("{}: the patch has several tokens; add `token` or `token_text` to `by`", spec_.place);
    last = cell;
  }

  void read_text(const store::ResultRow& row, const Row& values, const Row& pair, const std::string& target,
                 Group& group, size_t arm) {
    constexpr size_t most_examples = 20;
    constexpr size_t most_arms_with_examples = 120;
    const std::string text = row.reply();
    const measure::UsableReply usable = measure::usable_reply(text, row.get(field::finish));
    const std::string label = all_.reader_.label_of({usable.text, target, values, pair, usable.is_cut_off});
    all_.reader_.read_label(label, observation_);
    const uint64_t draw = observation_.origin.draw;
    if (keeps_hashes_) group.text_hashes[draw] = hash_bytes(text).low;
    if (keeps_texts_ && arm < most_arms_with_examples && group.examples.size() < most_examples)
      group.examples.push_back(
          {draw, observation_.unusable == 1 ? std::string(measure::unknown_label) : label, text});
  }

  Replies& all_;
  const AnalysisSpec& spec_;
  measure::CountedOnce& counted_;
  bool keeps_texts_;
  bool keeps_hashes_;
  Outcome::Source source_;
  std::vector<size_t> meanings_;
  AnswerScores scores_;
  OriginReader origin_of_;
  ColumnsReader group_of_;
  ColumnsReader pair_of_;
  ColumnsReader kept_of_;
  OptionalColumn wording_of_;
  OptionalColumn edit_of_;
  OptionalColumn names_of_;
  OptionalColumn question_of_;
  TargetReader target_of_;
  std::optional<SideReader> sides_;
  Row side_;
  std::map<size_t, std::pair<int64_t, int64_t>> last_cells_;  // by arm: an item, and its cell there
  std::vector<size_t> outcome_counts_;                        // of each further reader
  Observation observation_;
};

Replies::Replies(const AnalysisInput& input, Grouping own_grouping, Design design, OutcomeReader reader,
                 std::vector<std::shared_ptr<FurtherReader>> further)
    : grouping(std::move(own_grouping)),
      design_(std::move(design)),
      reader_(std::move(reader)),
      further_(std::move(further)),
      outcomes_{reader_.outcome} {
  for (const auto& each : further_) std::ranges::move(each->outcomes(), std::back_inserter(outcomes_));
  const std::string& place = input.spec.place;
  for (size_t index = 0; index < design_.reference.size(); ++index) {
    const ColumnReader column(input.jobs[0], ColumnName(design_.variables[index]), place);
    reference_.push_back(column.spelling_of(design_.reference[index]));
  }
  if (design_.contrast) reference_ = {design_.contrast->values[1]};
  measure::CountedOnce counted;
  for (const store::JobRows& job : input.jobs) {
    for (const std::string& answer : job.record().answers) {
      if (!find_answer(outcome().answers, answer))
        throw InputError("{}: the jobs score different answers; give each an analysis of its own", place);
    }
    if (job.record().answers.empty() && !reader_.label_of)
      throw InputError(
          "{}: one job scores answers and another writes texts; give each an analysis of its own", place);
    JobReader job_reader(*this, input, job, counted);
    grouping.scan(job, [&](const store::ResultRow& row, const GroupKey& key) { job_reader.add(row, key); });
  }
  for (const std::string& wording : design_.harmless) {
    if (input.is_finished() && wordings_.find(wording) == nullptr)
      throw InputError("{}: {} is never '{}'; correct `harmless`", place, *design_.rewording, wording);
  }
  if (!design_.pair.empty()) leave_out_repeated_cases();
}

void Replies::leave_out_repeated_cases() {
  std::set<uint64_t> seen;
  std::set<uint64_t> repeated;
  for (const auto& [key, own] : cases_.all()) {
    if (!seen.insert(own.cells).second) repeated.insert(key);
  }
  repeated_cases_ = std::ssize(repeated);
  const auto is_kept = [&](const Origin& origin) { return !repeated.contains(origin.case_key); };
  for (const auto& [key, groups] : arms_.all()) {
    for (const auto& [values, group] : groups.all()) {
      for (const auto& [wording, observations] : group.by_wording.all()) observations->revise(is_kept);
      for (const auto& [wording, by_outcome] : group.further) {
        for (const auto& observations : by_outcome) observations->revise(is_kept);
      }
    }
  }
}

Outcome Replies::outcome_in(const GroupKey& key) const {
  Outcome own = outcome();
  own.source = sources_.at(arms_.number_of(key).value());
  return own;
}

Row Replies::wordings() const {
  Row names;
  for (const auto& [name, wording] : wordings_.all()) names.push_back(name);
  return names;
}

bool Replies::has_names(const std::string& wording) const {
  return wordings_.find(wording) != nullptr && wordings_.find(wording)->has_names;
}

std::string Replies::plain_wording_for(const std::string& wording) const {
  for (const auto& [name, other] : wordings_.all()) {
    if (other.has_names == has_names(wording)) return name;
  }
  return wording;
}

std::vector<SharedObservations> Replies::harmless_edits(const Group& reference, const std::string& plain,
                                                        size_t outcome) const {
  const SharedObservations unedited = reference.in(plain);
  std::set<uint64_t> plain_draws;
  for (const Origin& origin : unedited->origins()) plain_draws.insert(origin.draw);
  std::vector<SharedObservations> edits;
  for (const auto& [name, wording] : wordings_.all()) {
    const bool is_harmless = design_.harmless.empty() ? !wording.is_asked_of_others &&
                                                            (!wording.changes_question || wording.has_names)
                                                      : std::ranges::count(design_.harmless, name) > 0;
    if (!is_harmless || wording.has_names != has_names(plain)) continue;
    const auto edited = std::make_shared<Observations>(*reference.in(name, outcome));
    edited->revise([&](const Origin& origin) { return !plain_draws.contains(origin.draw); });
    if (edited->size() > 0) edits.push_back(edited);
  }
  return edits;
}

}  // namespace patchsweep::analysis
