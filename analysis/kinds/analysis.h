#pragma once

#include <memory>

#include "analysis/kinds/published.h"
#include "analysis/observe/replies.h"
#include "analysis/render/section.h"

namespace patchsweep::analysis {

// A section whose tests have no verdicts yet, since those wait for all the tests of the report. `finish` then
// adds what depends on them. A kind that gives no verdicts has nothing to finish.
struct Draft {
  Section section;
  std::function<void(Section&)> finish;
};

// One [analysis] section of a study. Each kind derives from this, and has its own keys as members.
class Analysis {
 public:
  // A job that the analysis reads beside those of `job`.
  struct SideJob {
    std::string name;
    std::string kind;  // if empty, any of `job_kinds`
    bool has_same_columns = false;
    bool is_judge = false;  // it runs on a model of its own, and verdicts wait for it
    Row columns;            // that it must have, if they are not the same
  };

  // What must hold for the analysis to be made. It is checked before any work is paid for.
  struct Needs {
    Row job_kinds;  // any of these; if empty, any at all
    Row columns;    // beside those of `by`, `cluster` and the design
    Design design;
    std::optional<std::string> share_column;  // each of its values must lie from 0 to 1
    std::vector<SideJob> side_jobs;
  };

  explicit Analysis(AnalysisSpec own) : spec(std::move(own)) {}
  virtual ~Analysis() = default;

  virtual Needs needs() const = 0;

  // Throws unless the analysis can use a job with these answers. Only a score job has any.
  virtual void check_answers(const std::string& /*job*/, const Row& /*answers*/) const {}

  // Likewise for a site that a capture job reads.
  virtual void check_captured(const std::string& /*job*/, const std::string& /*site*/) const {}

  // A section without a name gets the analysis's own. The analysis and the input outlive the drafts.
  virtual std::vector<Draft> analyze(const AnalysisInput& input) const = 0;

  Row all_jobs() const;

  AnalysisSpec spec;
  std::string kind_name;
  Published published;
};

// All that a kind's file gives, and that kinds.cpp lists.
struct AnalysisKind {
  std::string name;
  Row keys;  // beside `kind`, `job`, `cluster`, `title`, `note`, `methods` and `published`
  std::unique_ptr<Analysis> (*parse)(const study::Setting& setting, const AnalysisSpec& spec,
                                     const measure::Vocabulary& vocabulary) = nullptr;
};

template <class Kind>
std::unique_ptr<Analysis> parse_as(const study::Setting& setting, const AnalysisSpec& spec,
                                   const measure::Vocabulary& vocabulary) {
  return std::make_unique<Kind>(setting, spec, vocabulary);
}

std::unique_ptr<Analysis> parse_analysis(const study::Setting& setting,
                                         const measure::Vocabulary& vocabulary);

using Analyses = std::vector<std::unique_ptr<Analysis>>;

// The [analysis] sections of a study.
Analyses parse_analyses(const study::Setting& study, const measure::Vocabulary& vocabulary);

}  // namespace patchsweep::analysis
