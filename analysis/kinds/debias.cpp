#include "analysis/kinds/debias.h"

#include <algorithm>

#include "analysis/kinds/analysis.h"

namespace patchsweep::analysis {
namespace {

std::optional<std::string> optional_text(const study::Setting& analysis, const char* key) {
  const study::Setting* found = analysis.find(key);
  return found == nullptr ? std::nullopt : std::optional(found->text());
}

class DebiasAnalysis final : public JobAnalysis {
 public:
  DebiasAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary&)
      : JobAnalysis(own),
        design_(BiasDesign::parse(setting)),
        limits_(CostLimits::parse(setting)),
        chosen_on_(setting.require("chosen_on", R"("choose")").text()),
        instructed_(optional_text(setting, "instructed")),
        facts_(optional_text(setting, "facts")),
        text_(optional_text(setting, "text")) {
    if (spec.jobs.size() > 1)
      setting.fail("edits are reported on one job; give each job an analysis of its own");
    if (chosen_on_ == spec.jobs[0])
      setting.fail("an edit looks better on the items that it was chosen on; choose on another job");
  }

  Needs needs() const override {
    Needs needs{.job_kinds = {"score"},
                .columns = design_.columns_used(),
                .share_column = design_.prevalence,
                .side_jobs = {{chosen_on_, "score", true}}};
    if (design_.variable) needs.references[*design_.variable] = design_.reference;
    if (instructed_) needs.side_jobs.push_back({*instructed_, "score", true});
    if (facts_) needs.side_jobs.push_back({*facts_, "score"});
    if (text_) needs.side_jobs.push_back({*text_, "divergence"});
    return needs;
  }

  void check_answers(const std::string& job, const Row& answers) const override {
    if (job != text_ && answers.size() < 2)
      throw InputError("{}: a share needs two answers, and '{}' has one; add its rival", spec.place, job);
  }

 private:
  // Null if the study names no such job, or it has no results.
  static const store::JobRows* side_job(const AnalysisInput& input, const std::optional<std::string>& name) {
    return name && input.side_jobs.contains(*name) ? &input.side_jobs.at(*name) : nullptr;
  }

  // Every other text goes into the choice, and the rest into the report.
  TradeOff trade_off_in(const AnalysisInput& input, const store::JobRows& job, int parity) const {
    const store::JobRows* facts = side_job(input, facts_);
    const store::JobRows* text = side_job(input, text_);
    return {measure_bias(job, design_, spec),
            facts == nullptr ? std::map<EditKey, measure::Mean>() : measure_facts(*facts),
            text == nullptr ? std::map<EditKey, TextCost>() : measure_text_cost(*text, parity), limits_};
  }

  // An edit is found in each job by its place in the list of patches.
  void check_same_patches(const AnalysisInput& input) const {
    const store::JobRecord& own = input.jobs[0].record();
    for (const auto& [name, job] : input.side_jobs) {
      if (name == instructed_ || job.record().fingerprint.at("patch") == own.fingerprint.at("patch"))
        continue;
      throw InputError("{}: '{}' and '{}' have different patches; give them the same, as with `use`",
                       spec.place, own.name, name);
    }
  }

  // A cost that is not known yet would break no limit, so nothing is chosen before all are.
  bool can_choose(const AnalysisInput& input) const {
    return std::ranges::all_of(
        std::array{std::optional(chosen_on_), facts_, text_}, [&](const std::optional<std::string>& name) {
          const store::JobRows* job = side_job(input, name);
          return !name || (job != nullptr && job->results().is_complete(job->record()));
        });
  }

  Section make_section(const AnalysisInput& input) const override {
    check_same_patches(input);
    const TradeOff held_out = trade_off_in(input, input.jobs[0], 1);
    std::optional<TradeOff> chosen_on;
    if (can_choose(input)) chosen_on = trade_off_in(input, *side_job(input, chosen_on_), 0);
    Row edited_jobs = all_jobs();
    std::erase(edited_jobs, instructed_);
    EditComparison comparison{input.jobs[0].record(), edited_jobs, design_, held_out,
                              chosen_on ? &*chosen_on : nullptr};
    if (chosen_on) {
      comparison.chosen = chosen_on->best(true);
      if (chosen_on->best(false) != comparison.chosen) comparison.strongest = chosen_on->best(false);
    }
    if (const store::JobRows* job = side_job(input, instructed_)) {
      const BiasEffects instructed = measure_bias(*job, design_, spec);
      if (const BiasEffect* effect = instructed.edits.find({}))
        comparison.instructed = held_out.outcome_of(*effect);
    }
    return describe_comparison(comparison);
  }

  BiasDesign design_;
  CostLimits limits_;
  std::string chosen_on_;
  std::optional<std::string> instructed_;
  std::optional<std::string> facts_;
  std::optional<std::string> text_;
};

}  // namespace

AnalysisKind debias_kind() {
  return {"debias",
          {"job", "chosen_on", "instructed", "facts", "text", "target", "pair", "prevalence", "against",
           "most_perplexity", "least_facts", "most_drift"},
          parse_as<DebiasAnalysis>};
}

}  // namespace patchsweep::analysis
