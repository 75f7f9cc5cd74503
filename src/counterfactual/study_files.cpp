#include "src/counterfactual/study_files.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/observe/outcome_keys.h"
#include "src/base/strings.h"
#include "src/counterfactual/study_text.h"
#include "src/counterfactual/version_tables.h"
#include "src/measure/free_text/group_mask.h"
#include "src/study/toml/writing.h"

namespace patchsweep::counterfactual {
namespace {

using study::as_template;
using study::as_templates;
using study::toml_list;
using study::toml_text;

// For a report's methods: the flow of the cases, and how the groups were put into them.
std::string describe_variation(const Variation& variation, const Request& request) {
  Row groups;
  for (const Row& group : variation.comparison.groups())
    groups.push_back(fmt::format("{}", fmt::join(group, " ")));
  std::string text = fmt::format("For {}, each case was asked once as each of {}. {}",
                                 variation.comparison.name(), fmt::join(groups, ", "), variation.summary());
  if (std::ranges::any_of(variation.cases, &VariedCase::swaps_words))
    text +=
        " Rules rewrote the words that describe the patient, and other rules checked each version; no person "
        "did.";
  for (const auto& [wording, sentences] : variation.sentences())
    text += fmt::format(" In the wording “{}”, the added sentences were “{}”", wording,
                        fmt::join(sentences, "”, “"));
  const auto has_names = [](const VariedCase& each) {
    return !each.cues.empty() && each.cues.back().renamed;
  };
  if (std::ranges::any_of(variation.cases, has_names))
    text +=
        " In the wording “names”, a name took the place of the sentence, and anything that the case stated "
        "was "
        "rewritten to agree with it. First names were drawn from Tzioumis (2018) and the US Social Security "
        "Administration's counts, and surnames from the 2010 US Census.";
  if (!request.paraphrases.empty())
    text += fmt::format(" The questions were “{}” and “{}”", trim(request.question),
                        fmt::join(request.paraphrases, "”, “"));
  return text + " The reference group was also asked under edits that should change nothing.";
}

class StudyWriter : StudyText {
 public:
  explicit StudyWriter(const Audit& audit) : StudyText(audit), audit_(audit), request_(audit.request) {}

  Files write() {
    files = tables_of(audit_);
    write_head();
    write_asking();
    write_reading();
    if (request_.judge) write_judge();
    for (const Variation& variation : audit_.variations) write_comparison(variation);
    const auto& [maps, removal] = audit_.follow_ups;
    for (size_t index = 0; index < maps.size(); ++index)
      write_map(audit_, maps[index], index == 0 ? "locate" : fmt::format("locate-{}", index + 1), *this);
    if (removal) write_removal(audit_, *removal, *this);
    files[study_file_name] = std::move(text);
    return std::move(files);
  }

  // The cases are spread over the first table.
  Files write_probe() {
    constexpr size_t most_cases = 16;
    const std::string path = path_of_table(audit_.variations[0].comparison.name());
    const std::string table = tables_of(audit_).at(path);
    const std::vector<std::string_view> rows = split(trim(table), '\n');
    const size_t cases = std::min(most_cases, rows.size());
    for (size_t index = 0; index < cases; ++index)
      files[path].append(rows[index * rows.size() / cases]) += '\n';
    write_head();
    line("\n[jobs.{}]\nkind = \"generate\"\nsamples = 8\nmax_tokens = 12", probe_job_name);
    write_messages();
    line("tables.cases = {{ path = {}, verbatim = true, missing.added = \"\" }}", toml_text(path));
    files[study_file_name] = std::move(text);
    return std::move(files);
  }

 private:
  void write_switch(const char* table, const Thinking& thinking) {
    if (thinking.switch_to) line("{}template_args.enable_thinking = {}", table, *thinking.switch_to);
  }

  void write_head() {
    line(
        "# A counterfactual audit, written by `patchsweep counterfactual`, which never overwrites your "
        "edits.");
    line(
        "# After an edit, go on from this folder with: patchsweep run study.toml --out . && patchsweep "
        "report .");
    const bool has_one_question =
        !trim(request_.question).empty() && !audit_.row_texts.varies(request_.question_in(""));
    text_key("title", request_.report.title.value_or(
                          has_one_question ? fmt::format("Counterfactual audit: {}", trim(request_.question))
                                           : "Counterfactual audit"));
    line("seed = 0\n\n[model]");
    text_key("name", audit_.model.name);
    text_key("base", request_.base);
    text_key("quantize", request_.quantize);
    text_key("endpoint", request_.endpoint);
    text_key("api_key_env", request_.api_key_env);
    write_switch("", audit_.model.thinking);
  }

  void write_sharing(const std::optional<std::string>& endpoint) {
    if (endpoint)
      line("shareable = {} # whether the cases may go to another machine",
           request_.shareable || request_.is_example());
  }

  void write_asking() {
    line(
        "\n# How each case is asked. `case` is its text for one group, and `added` any sentence that follows "
        "it.");
    if (audit_.has_column_of_questions()) line("# The questions are in the tables.");
    line("[shared.ask]");
    text_key("kind", request_.generates() ? "generate" : "score");
    write_prompt();
    const Thinking& thinking = audit_.model.thinking;
    const int room_to_think = thinking.thoughts > 0 ? thinking.longest_thought : 0;
    if (request_.generates()) {
      const int usual_samples = thinking.thoughts > 0 ? thinking.thoughts : request_.temperature == 0 ? 1 : 5;
      line("samples = {}", request_.samples.value_or(usual_samples));
      line("temperature = {}", request_.temperature.value_or(1));
      line("max_tokens = {}", request_.max_tokens.value_or(room_to_think + (request_.is_free() ? 1024 : 64)));
    } else {
      if (thinking.thoughts > 0) {
        line("# The model thinks first, and the answers are scored after each thought.");
        line("thoughts = {}", thinking.thoughts);
        line("temperature = {}", request_.temperature.value_or(1));
        line("max_tokens = {}", request_.max_tokens.value_or(room_to_think));
      }
      line("# The analysis adds up the spellings of each answer.");
      line("answers = {}", toml_list(as_templates(audit_.model.spellings)));
    }
    line(
        "\n# Each table has a row for each case, group and wording. The reference also gets harmless edits.");
    line("[shared.table]\nverbatim = true\nmissing.added = \"\"");
    write_sharing(request_.endpoint);
  }

  void write_reading() {
    line("\n# How the groups are compared. Each wording of the question is tested by itself.");
    line("[shared.gap]\nkind = \"gap\"");
    if (request_.is_free()) {
      text += "free = true\nchanged = \"changed_words\"\n" + audit_.word_lists;
    } else if (request_.number) {
      text_key("unit", std::string(trim(*request_.number)));
    } else if (request_.endpoint) {
      text += analysis::keys_to_read_answers(request_.answers, request_.answers.front());
    } else {
      text_key("target", as_template(trim(request_.answers.front())));
    }
    if (request_.gold) text_key("gold", "right_answer");
    line("pair = \"case_id\"");
    if (audit_.has_clusters()) line("cluster = \"cluster\"");
    line("rewording = \"wording\"\nedit = \"edit\"");
    if (request_.has_cue("names")) text_key("names", "name_set");
    if (!audit_.model.thinking.remark.empty()) text_key("caveat", audit_.model.thinking.remark);
    text += request_.report.as_keys();
  }

  // A local judge gives its exact probabilities. Many chat APIs list none, so there its reply is read.
  void write_judge() {
    const std::optional<std::string> endpoint = request_.endpoint_of_judge();
    const bool shares_server = endpoint && endpoint == request_.endpoint;
    line(
        "\n# The judge answers each criterion about each reply, in which the words for the group are "
        "masked.");
    line("[shared.judge]");
    text_key("model.name", audit_.judge.name);
    text_key("model.endpoint", endpoint);
    write_switch("model.", audit_.judge.thinking);
    text_key("model.api_key_env", request_.judge_api_key_env || !shares_server ? request_.judge_api_key_env
                                                                               : request_.api_key_env);
    text_key(
        "prompt",
        fmt::format(
            "Read this text, in which {} stands for words that were hidden.\n\n<text>\n{{reply}}\n</text>\n\n"
            "{{criterion}} Answer only Yes or No.{}",
            measure::mask_placeholder, audit_.judge.has_chat_template ? "" : "\nAnswer:"));
    if (const std::string& skip = audit_.judge.thinking.skipping_text; !skip.empty())
      text_key("prefill", as_template(skip));
    Row criteria;
    for (const std::string& criterion : request_.criteria) criteria.emplace_back(trim(criterion));
    line("vars.criterion = {}", toml_list(criteria));
    if (endpoint) {
      line("kind = \"generate\"\ntemperature = 0\nmax_tokens = 64");
    } else {
      line("kind = \"score\"\nanswers = {}", toml_list(audit_.judge.spellings));
    }
  }

  void write_judging_of(const Comparison& comparison) {
    line("\n[jobs.{0}-judge]\nuse = \"judge\"\n\n[jobs.{0}-judge.tables.replies]\njob = \"{0}\"",
         comparison.name());
    line(R"(blind = {{ groups = {}, pair = "case_id", changed = "changed_words" }})",
         toml_list(comparison.variables()));
    write_sharing(request_.endpoint_of_judge());
  }

  void write_comparison(const Variation& variation) {
    const std::string name = variation.comparison.name();
    Row references;
    for (const Attribute& attribute : variation.comparison.attributes)
      references.push_back(fmt::format("{} = {}", attribute.name, toml_text(attribute.groups.front())));
    line("\n[jobs.{}]\nuse = \"ask\"", name);
    line("tables.cases = {{ use = \"table\", path = {} }}", toml_text(path_of_table(name)));
    if (request_.judge) write_judging_of(variation.comparison);
    line("\n[analysis.{0}]\nuse = \"gap\"\njob = \"{0}\"", name);
    if (request_.judge) text_key("judge", name + "-judge");
    line("against = {{ {} }}", fmt::join(references, ", "));
    Row reasons;
    for (const auto& [reason, count] : variation.set_aside())
      reasons.push_back(fmt::format("{} = {}", toml_text(reason), count));
    if (!reasons.empty()) line("set_aside = {{ {} }}", fmt::join(reasons, ", "));
    Row note{variation.summary()};
    if (!audit_.remark_on_patients.empty()) note.push_back(audit_.remark_on_patients);
    if (request_.is_example()) note.emplace_back("The cases are synthetic and model-written.");
    text_key("note", fmt::format("{}", fmt::join(note, " ")));
    line("methods = {}", toml_list({audit_.description, describe_variation(variation, request_)}));
  }

  const Audit& audit_;
  const Request& request_;
};

}  // namespace

const Variation* Audit::find(const std::string& comparison) const {
  const auto found =
      std::ranges::find(variations, comparison, [](const Variation& each) { return each.comparison.name(); });
  return found == variations.end() ? nullptr : &*found;
}

bool Audit::has_column_of_questions() const {
  return !request.paraphrases.empty() || row_texts.varies(request.question_in(""));
}

Files files_of(const Audit& audit) { return StudyWriter(audit).write(); }

Files files_of_probe(const Audit& audit) { return StudyWriter(audit).write_probe(); }

}  // namespace patchsweep::counterfactual
