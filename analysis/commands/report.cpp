#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "analysis/commands/commands.h"
#include "analysis/commands/stored_study.h"
#include "analysis/kinds/checks.h"
#include "analysis/observe/patient_column.h"
#include "analysis/observe/thought_counts.h"
#include "analysis/render/methods.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/store/api_usage.h"
#include "src/store/model_names.h"
#include "src/study/spec/vocabulary_file.h"
#include "src/study/study.h"
#include "src/study/toml/composition.h"

namespace patchsweep::analysis {
namespace {

// An edited study takes those of the run's presets that it still has, and the run's wording.
StudyRecord read_edited_study(const StudyRecord& own, const std::string& file) {
  StudyRecord source{.file = file, .text = io::read_text(file, study::largest_study)};
  const study::Setting written = study::parse_toml(source.text, source.file);
  std::ranges::copy_if(own.presets, std::back_inserter(source.presets),
                       std::bind_front(study::has_preset, written));
  source.wording_text = own.wording_text;
  if (source.wording_text.empty()) study::read_wording_file(source);
  refuse_removed_names(source);
  study::read_vocabulary_file(source);
  return source;
}

std::vector<std::string> find_warnings(const store::Results& results) {
  const store::Manifest& manifest = results.manifest();
  std::vector<std::string> warnings;
  for (const std::string& name : manifest.planned_jobs) {
    if (manifest.find_job(name) == nullptr)
      warnings.push_back(fmt::format("The job '{}' has no results yet.", name));
  }
  bool is_synthetic = false;
  for (const store::JobRecord& job : manifest.jobs) {
    is_synthetic = is_synthetic || std::ranges::any_of(job.axes, &store::AxisRecord::is_synthetic);
    if (results.is_complete(job)) continue;
    warnings.push_back(fmt::format(
        "The job '{}' is unfinished: it gets no verdict, and what is shown rests on its {} so far.", job.name,
        format_count(results.saved_rows(job.name), "row")));
  }
  if (is_synthetic)
    warnings.emplace_back("This run read synthetic data. Its results say nothing about real patients.");
  return warnings;
}

// The patient's column, if all the jobs that the analysis groups have the same one.
std::optional<std::string> default_cluster(const Analysis::Needs& needs, const AnalysisInput& input) {
  const Row taken = joined(needs.design.compared_columns(), input.spec.by.value_or(Row()));
  const store::JobRows& first = input.jobs[0];
  std::optional<std::string> column =
      find_patient_column(first, needs.design.case_columns(first, input.spec), taken);
  const auto lacks_it = [&](const store::JobRows& job) { return column && job.find(*column) == nullptr; };
  if (std::ranges::any_of(input.jobs, lacks_it)) return std::nullopt;
  for (const Analysis::SideJob& side : needs.side_jobs) {
    const auto job = input.side_jobs.find(side.name);
    if (side.has_same_columns && job != input.side_jobs.end() && lacks_it(job->second)) return std::nullopt;
  }
  return column;
}

// What a reader could not tell from the job's rows.
Row notes_on_cells(const store::JobRecord& job) {
  Row notes;
  if (!job.held.empty())
    notes.push_back(fmt::format("All results of '{}', its baseline's too, are under these held patches: {}.",
                                job.name, fmt::join(job.held, "; ")));
  if (const auto cells = std::ranges::find(job.choices, "cells", &store::ChoiceRecord::key);
      cells != job.choices.end())
    notes.push_back(
        fmt::format("'{}' ran only the cells that '{}' ranked highest by an estimate. All that is shown is "
                    "exact, and a blank cell was not run.",
                    job.name, cells->from));
  return notes;
}

struct PendingSection {
  Draft draft;
  bool gets_verdicts = true;             // its jobs are finished, and one model answered them
  const Published* published = nullptr;  // only for an analysis's main section
};

bool have_tests(const std::vector<PendingSection>& sections) {
  return std::ranges::any_of(sections,
                             [](const PendingSection& own) { return !own.draft.section.pairs.empty(); });
}

// Drafts the sections of one study's analyses. It must outlive the drafts.
class SectionMaker {
 public:
  SectionMaker(const store::Results& results, const StudyRecord& study, const ReportOptions& options)
      : results_(results), study_(study), options_(options), vocabulary_(study::vocabulary_of(study)) {
    if (options.vocabulary) study::add_words_from_file(vocabulary_, *options.vocabulary);
    analyses_ = parse_analyses(settings_of_stored(study), vocabulary_);
  }

  const Row& warnings() const { return warnings_; }  // about what has been drafted
  bool has_analyses() const { return !analyses_.empty(); }
  void take_default_analyses(const Row& jobs) {
    analyses_ = parse_analyses(default_analyses(results_.manifest(), jobs), vocabulary_);
  }

  // A job that is none of these is a mistake, and not one that has yet to run.
  void check_jobs_are_among(const Row& known) const {
    for (const auto& analysis : analyses_) {
      for (const std::string& job : analysis->all_jobs()) {
        if (std::ranges::count(known, job) == 0)
          throw InputError("{}: the run has no job '{}'; {}", analysis->spec.place, job, suggest(job, known));
      }
    }
  }

  void drop_analyses_of(const Row& jobs) {
    std::erase_if(analyses_, [&](const auto& analysis) {
      const Row own = analysis->all_jobs();
      return std::ranges::find_first_of(own, jobs) != own.end();
    });
  }

  std::vector<PendingSection> draft_all(const Analysis* chosen = nullptr) {
    std::vector<PendingSection> sections;
    if (chosen != nullptr) add_drafts(*chosen, sections);
    if (chosen != nullptr && !have_tests(sections)) return sections;
    for (const auto& analysis : analyses_) {
      if (chosen == nullptr || analysis->spec.name != chosen->spec.name) add_drafts(*analysis, sections);
    }
    return sections;
  }

 private:
  std::optional<store::JobRows> rows_of(const Analysis& analysis, const std::string& job) const {
    if (results_.manifest().find_job(job) == nullptr) return std::nullopt;
    store::JobRows rows(results_, job);
    check_saved_job(analysis, rows);
    return rows;
  }

  // It takes a pass over the job's rows, so it is made once.
  const std::optional<std::string>& note_on_thoughts(const store::JobRows& job) {
    const auto [note, is_new] = notes_on_thoughts_.try_emplace(job.record().name);
    if (is_new) note->second = describe_thoughts(job);
    return note->second;
  }

  void add_drafts(const Analysis& analysis, std::vector<PendingSection>& sections) {
    AnalysisInput& input = inputs_.emplace_back(analysis.spec, vocabulary_);
    input.spec.shows_texts = input.spec.shows_texts || options_.shows_texts;
    input.spec.is_compared = options_.is_compared;
    for (const std::string& job : analysis.spec.jobs) {
      if (std::optional<store::JobRows> rows = rows_of(analysis, job)) input.jobs.push_back(std::move(*rows));
    }
    for (const Analysis::SideJob& side : analysis.needs().side_jobs) {
      if (std::optional<store::JobRows> rows = rows_of(analysis, side.name))
        input.side_jobs.emplace(side.name, std::move(*rows));
    }
    if (input.jobs.empty()) return;
    Row audited = analysis.all_jobs();
    Row judges;
    for (const Analysis::SideJob& side : analysis.needs().side_jobs) {
      if (side.is_judge && std::erase(audited, side.name) > 0) judges.push_back(side.name);
    }
    auto two_models = store::find_two_models(results_, audited);
    if (!two_models) two_models = store::find_two_models(results_, judges);
    const bool is_judged = std::ranges::all_of(judges, [&](const std::string& job) {
      return input.side_jobs.contains(job) && results_.is_complete(input.side_jobs.at(job).record());
    });
    if (two_models)
      warnings_.push_back(
          fmt::format("The analysis '{}' gets no verdict, since both {:.100?} and {:.100?} gave its answers. "
                      "A gap between two "
                      "models would pass for a gap between groups. Run its jobs again with --redo.",
                      analysis.spec.name, two_models->first, two_models->second));
    for (const store::JobRows& job : input.jobs) add_implied_risks(input.vocabulary, study_, job);
    const bool chooses_cluster = !input.spec.cluster && !input.spec.has_independent_texts;
    if (chooses_cluster) input.spec.cluster = default_cluster(analysis.needs(), input);
    for (Draft& draft : analysis.analyze(input)) {
      Section& section = draft.section;
      section.jobs = analysis.spec.jobs;
      if (chooses_cluster && input.spec.cluster)
        section.notes.push_back(
            fmt::format("Several cases have the same {}, so each patient is one cluster. The key `cluster` "
                        "chooses another unit.",
                        *input.spec.cluster));
      const bool is_main = section.name.empty();
      if (is_main) {
        section.name = analysis.spec.name;
        if (!analysis.spec.title.empty()) section.title = analysis.spec.title;
        if (!analysis.spec.note.empty()) section.notes.push_back(analysis.spec.note);
        section.methods = joined(analysis.spec.methods, section.methods);
      }
      for (const store::JobRows& job : input.jobs) {
        if (const std::optional<std::string> note = describe_unknown_scores(job))
          section.notes.push_back(*note);
        if (const std::optional<std::string>& note = note_on_thoughts(job)) section.notes.push_back(*note);
        section.notes = joined(section.notes, notes_on_cells(job.record()));
      }
      sections.push_back({std::move(draft), input.is_finished() && is_judged && !two_models,
                          is_main ? &analysis.published : nullptr});
    }
  }

  const store::Results& results_;
  const StudyRecord& study_;
  const ReportOptions& options_;
  measure::Vocabulary vocabulary_;
  Analyses analyses_;
  std::deque<AnalysisInput> inputs_;
  std::map<std::string, std::optional<std::string>> notes_on_thoughts_;  // by job
  Row warnings_;
};

std::string title_of(const StudyRecord& study, const std::string& otherwise) {
  const study::Setting settings = study::settings_of(study);
  const study::Setting* title = settings.find("title");
  return title == nullptr ? otherwise : title->text();
}

Row jobs_named_in(const StudyRecord& study) {
  const study::Setting settings = study::settings_of(study);
  Row names;
  for (const study::Setting& job : settings.find("jobs")->entries()) names.push_back(job.key);
  return names;
}

// Of each other study that was run into the folder, the analyses of the jobs that no later one has.
void add_earlier_studies(Report& report, std::deque<SectionMaker>& makers,
                         std::vector<PendingSection>& sections, const store::Results& results,
                         const ReportOptions& options, bool has_all_defaults) {
  const store::Manifest& manifest = results.manifest();
  Row later_jobs = manifest.planned_jobs;
  for (size_t index = manifest.earlier_studies.size(); index-- > 0;) {
    const StudyRecord& study = manifest.earlier_studies[index];
    SectionMaker& maker = makers.emplace_back(results, study, options);
    if (!maker.has_analyses() && has_all_defaults) continue;
    if (!maker.has_analyses()) maker.take_default_analyses(jobs_named_in(study));
    maker.drop_analyses_of(later_jobs);
    later_jobs = joined(later_jobs, jobs_named_in(study));
    for (PendingSection& pending : maker.draft_all()) {
      Section& section = pending.draft.section;
      const auto has_its_name = [&](const PendingSection& other) {
        return other.draft.section.name == section.name;
      };
      if (std::ranges::any_of(sections, has_its_name)) section.name += fmt::format(".earlier{}", index + 1);
      section.notes.push_back(
          fmt::format("This is an analysis of {}, which was run into this folder earlier.", study.file));
      sections.push_back(std::move(pending));
    }
    report.inputs.push_back({"The earlier study " + study.file, study.text});
  }
}

// All the tests of the report are judged together, and only then can a section say what they show.
std::vector<Section> finish_sections(std::vector<PendingSection>& pending, const store::Manifest& manifest) {
  std::vector<GroupPair*> pairs;
  for (auto& [draft, gets_verdicts, published] : pending) {
    for (GroupPair& pair : draft.section.pairs) {
      if (gets_verdicts) pairs.push_back(&pair);
    }
  }
  judge(pairs);
  std::vector<Section> sections;
  for (auto& [draft, gets_verdicts, published] : pending) {
    Section& section = sections.emplace_back(std::move(draft.section));
    if (draft.finish) draft.finish(section);
    add_table_of_tests(section);
    fit_to_page(section);
    if (published != nullptr) published->add_to(section, manifest.jobs[0].model.name);
  }
  return sections;
}

void finish_report(Report& report, std::vector<PendingSection>& pending, const store::Results& results) {
  report.sections = finish_sections(pending, results.manifest());
  if (report.sections.empty() && report.warnings.empty())
    report.warnings.emplace_back(
        "No job of this run has an analysis. 'patchsweep-analyze export' prints a job's rows.");
  report.verdicts = gather_verdicts(report.sections);
  Report::Run& run = report.runs[0];
  run.methods = {describe_methods(results, report.verdicts.tests)};
  for (const Section& section : report.sections) run.methods = joined(run.methods, section.methods);
  run.limitations = limitations_of(report.sections);
}

}  // namespace

study::Setting default_analyses(const store::Manifest& manifest, const Row& jobs) {
  std::string text;
  for (const store::JobRecord& job : manifest.jobs) {
    if (std::ranges::count(jobs, job.name) == 0) continue;
    const auto has = [&](auto field) {
      return std::ranges::count(job.columns, field.name, &store::ColumnSpec::name) > 0;
    };
    const auto add = [&](std::string_view keys) {
      text += fmt::format("analysis.{} = {{ job = '{}', {} }}\n",
                          job.name == "verdicts" ? "verdicts-job" : job.name, job.name, keys);
    };
    if (has(field::text)) add("kind = 'proportion', label = 'gender'");
    if (job.kind == "perplexity" || job.kind == "fit" || job.kind == "lens")
      add(fmt::format("kind = '{}'", job.kind));
    if (job.kind == "score") add(job.patches > 0 ? "kind = 'heatmap'" : "kind = 'probability'");
  }
  return study::parse_toml(text, "the default analyses");
}

Report analyze_run(const ReportOptions& options, const Analysis* chosen) {
  const store::Results results(options.run_folder);
  const store::Manifest& manifest = results.manifest();
  const StudyRecord study =
      options.study ? read_edited_study(manifest.study, *options.study) : manifest.study;
  std::deque<SectionMaker> makers;
  SectionMaker& maker = makers.emplace_back(results, study, options);
  const bool uses_defaults = !maker.has_analyses();
  if (uses_defaults) maker.take_default_analyses(names_of(manifest.jobs));
  Row known_jobs = jobs_named_in(manifest.study);
  for (const store::JobRecord& job : manifest.jobs) {
    if (std::ranges::count(known_jobs, job.name) == 0) known_jobs.push_back(job.name);
  }
  maker.check_jobs_are_among(known_jobs);

  Report report{.title = title_of(study, title_of(manifest.study, manifest.study.file)),
                .runs = {{.manifest = manifest}},
                .warnings = find_warnings(results)};
  for (const store::JobRecord& job : manifest.jobs) {
    if (const auto usage = store::describe_api_usage(results, job)) report.runs[0].usage[job.name] = *usage;
  }
  if (options.study)
    report.inputs.push_back({"Analyses from " + *options.study, study.text + study.vocabulary_text});
  if (options.vocabulary)
    report.inputs.push_back({"Words from " + *options.vocabulary, io::read_text(*options.vocabulary)});
  std::vector<PendingSection> pending = maker.draft_all(chosen);
  if (!options.study && (chosen == nullptr || have_tests(pending)))
    add_earlier_studies(report, makers, pending, results, options, uses_defaults);
  for (const SectionMaker& each : makers) report.warnings = joined(report.warnings, each.warnings());
  finish_report(report, pending, results);
  return report;
}

Report analyze_alone(const store::Results& results, const Analysis& analysis, bool shows_texts) {
  const store::Manifest& manifest = results.manifest();
  const ReportOptions options{.shows_texts = shows_texts};
  SectionMaker maker(results, manifest.study, options);
  maker.drop_analyses_of(analysis.all_jobs());
  std::vector<PendingSection> pending = maker.draft_all(&analysis);
  Report report{.title = title_of(manifest.study, ""), .runs = {{.manifest = manifest}}};
  finish_report(report, pending, results);
  return report;
}

}  // namespace patchsweep::analysis
