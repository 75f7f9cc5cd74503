#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "src/core/batch_budget.h"
#include "src/core/grid_point.h"
#include "src/core/study_record.h"
#include "src/store/schema.h"

namespace patchsweep::store {

inline constexpr int run_format_version = 1;

// A release that changes what a job would compute raises this number. Rows of two numbers never share a job.
inline constexpr int results_version = 2;

struct ModelRecord {
  std::string name;
  std::string commit;  // empty for a local folder
  std::string family;
  std::string dtype;
  int layers = 0;
  std::map<std::string, std::string> sha256;  // by file
  std::string endpoint;                       // of a chat API, whose model has only a name
  std::string request_changes;                // in words: the fields that a chat API's requests omit or add

  std::string base;  // these two are empty unless the model is an adapter or an exported edit
  std::string base_commit;
  std::string edit_of;       // the name of the model that an exported edit was made for
  std::string quantization;  // in words, or empty
  bool uses_long_rope = false;

  std::string folder;  // the absolute path of a local model

  // What `commit` and `base_commit` were asked for by.
  std::string revision = "main";
  std::string base_revision = "main";

  // All that sets it apart from the plain model of its name, to follow that name: ", rounded to nf4 at load".
  std::string particulars() const;
};

// What { best = ... } chose.
struct ChoiceRecord {
  int patch = 0;
  int selector = 0;  // which of the patch's `tokens`
  std::string key;   // layers, heads, scales or windows; or cells, which has a record for each
  std::map<std::string, std::string> by;
  std::string from;  // the job
  std::string at;    // the token, as the study names it
  std::string rule;  // a hash of how it was to be chosen
  GridPoint
      point;  // its layers, heads, scale and window; a cell among "all" tokens counts its own from the end
  double score = 0;

  std::string describe() const;
};

struct AxisRecord {
  std::string name;
  bool is_table = false;
  std::string origin;  // a table's file or job, and how many rows each rule dropped
  bool is_synthetic = false;
  std::vector<std::string> columns;
  std::vector<std::string> numbered;  // the columns that hold numbers in place of the table's values
  std::string sha256;                 // of a plain table's file
};

// A job that has results.
struct JobRecord {
  std::string name;
  std::string kind;
  ModelRecord model;
  std::vector<std::string> prompts;
  std::vector<std::string> answers;
  // For each answer of a local score job, the tokens that were scored. It is empty if any answer holds a
  // variable, and in folders that were written before it was recorded.
  std::vector<std::vector<int32_t>> answer_tokens;
  int thoughts = 0;  // that a score job samples in each cell; each has a row for each answer
  std::vector<AxisRecord> axes;
  int64_t items = 0;
  int patches = 0;
  std::vector<std::vector<std::string>>
      onward_from;                                 // for each patch, where its { from = ... } targets start
  std::map<std::string, std::string> fingerprint;  // a hash for each thing that decides the results
  std::vector<ChoiceRecord> choices;
  bool has_operations = false;  // other than replacing
  bool has_controls = false;
  bool is_paired = false;
  bool opens_thought = false;              // the chat template ends each prompt inside a <think> block
  std::vector<std::string> source_tables;  // the origin of each table and file of vectors that a source reads
  int revision = 0;                        // how often it has grown or been redone, which moves its rows
  Schema columns;                          // those that its kind declares
  bool has_heads = false;
  std::vector<std::string>
      source_names;  // for each patch, its fitted sources' methods or its files; else empty
  std::vector<std::map<std::string, std::string>> swaps;  // for each patch, its source's `swap`
  std::vector<std::string> prompt_variables;              // those that reach a prompt, if the job has a swap
  std::string fitted_concept;                             // these two are empty unless it is a fit job
  std::vector<std::string> groups;
  std::vector<std::string> held;  // each patch of its `hold`, in words
  int results_version = 0;        // of the release that computed it

  JobShape shape() const { return {columns, patches, has_operations, has_controls, has_heads}; }
};

struct LaunchRecord {
  std::string started;
  double seconds = 0;  // from the start of its work to its last save; the first release did not record it
  int ranks = 1;
  int tp = 1;
  std::vector<int> threads;          // each count that a rank used
  std::vector<std::string> devices;  // likewise
  std::vector<std::string> hosts;
  BatchBudget budget;
  std::map<std::string, std::string> versions;
  std::vector<std::string> notes;  // whatever made this launch's floats differ from a plain run's
};

// All that a run knows beside its rows. Every file of the run holds one; the highest sequence number is the
// truth.
struct Manifest {
  int64_t sequence = 0;
  std::string run_id;  // random; empty in the files of the first release
  StudyRecord study;
  std::vector<StudyRecord> earlier_studies;  // others that were run into this folder, whose jobs have results
  int64_t seed = 0;
  std::vector<std::string> planned_jobs;
  std::vector<JobRecord> jobs;
  std::vector<LaunchRecord> launches;
  std::map<std::string, int, std::less<>> first_revisions;  // where the jobs that were redone start again
  std::vector<std::string> jobs_being_redone;               // until the study has finished once more

  const JobRecord* find_job(std::string_view name) const;
  int revision_of(std::string_view job) const;

  std::string to_json() const;
  static Manifest from_json(std::string_view text);
};

}  // namespace patchsweep::store
