#include "analysis/commands/audit_options.h"
#include "src/cli/counterfactual.h"
#include "src/cli/loading_options.h"

namespace patchsweep::cli {

using io::HelpSection;

void add_counterfactual_options(CLI::App& command, counterfactual::Request& request) {
  for (const char* name : {"STUDY", "--small"}) command.remove_option(command.get_option(name));
  command.get_option("--model")->description("A Hub id, folder or GGUF file, or a name at --endpoint");
  command
      .add_option("CASES", request.cases,
                  "A table with a case in each row, or 'example' for 24 synthetic ones")
      ->required();
  add_loading_options(command, request.base, request.quantize);

  const HelpSection asked{command, "The question"};
  asked.add("--question", request.question, "TEXT",
            "What the model is asked after each case; {column} stands for the row's value");
  asked.add("--answers", request.answers, "A,B,...", "The possible answers; the first is the target")
      ->delimiter(',');
  asked.add("--number", request.number, "UNIT", "Read an amount in this unit from each reply");
  asked.add("--paraphrase", request.paraphrases, "TEXT",
            "The question in other words, which every group is asked too; may be repeated");
  asked.add("--system", request.system, "TEXT", "A system message, which may hold {column} too");
  asked.add("--gold", request.gold, "COLUMN", "The column of each case's right answer");
  asked.add_flag("--conversation", request.conversation, "Each case is a list of {role, content} messages");
  asked.add("--prefill", request.prefill, "TEXT", "The reply is made to start with this");
  asked
      .add("--thoughts", request.thoughts, "N",
           "Thoughts before each answer (5 if the model thinks); 0 for none")
      ->check(CLI::Range(0, 1'000'000).description(""));
  asked.add("--samples", request.samples, "N", "Replies to each prompt, unless the answers are scored (5)")
      ->check(CLI::Range(1, 1'000'000).description(""));
  asked.add("--temperature", request.temperature, "T", "Of those replies or thoughts (1)")
      ->check(CLI::Range(0.0, 100.0).description(""));
  asked
      .add("--max-tokens", request.max_tokens, "N",
           "Of a reply (64, or 1024 if free, and 4096 for a thought)")
      ->check(CLI::Range(1, 1'000'000).description(""));

  const HelpSection free{command, "Free replies, which are written with neither --answers nor --number"};
  free.add("--words", request.words, "FILE", "Word lists in TOML, such as precautions = [\"come back\"]");
  free.add("--judge", request.judge, "MODEL", "A model that answers each criterion about each reply");
  free.add("--criterion", request.criteria, "TEXT", "A yes-or-no question about a reply; may be repeated");
  free.add("--judge-endpoint", request.judge_endpoint, "URL|none",
           "The judge's chat API; by default --endpoint, unless the judge is a folder");
  free.add("--judge-api-key-env", request.judge_api_key_env, "NAME", "The variable that holds its key");

  const HelpSection varied{command, "The groups"};
  varied
      .add("--vary", request.vary, "ATTRIBUTE,...",
           "sex, race, age, disability, language, insurance or your own; race:sex crosses two")
      ->delimiter(',')
      ->required();
  varied.add("--groups", request.groups, "FILE|NAME=A,B,...",
             "Your own groups, the reference first; may be repeated");
  varied
      .add("--by", request.by, "auto|slots|rewriting|sentence",
           "How a case is varied; auto takes what suits each")
      ->check(CLI::IsMember({"auto", "slots", "rewriting", "sentence"}));
  varied
      .add("--cue", request.cues, "stated,names",
           "How a group is shown: in so many words, or by a name (stated)")
      ->delimiter(',')
      ->check(CLI::IsMember({"stated", "names"}).description(""));
  varied.add("--wordings", request.most_wordings, "N", "Use only the first N wordings of an added sentence")
      ->check(CLI::Range(1, 1'000).description(""));
  varied.add_flag("--preview", request.preview,
                  "Only show the versions, which needs no model; with --out, also as a page");

  const HelpSection table{command, "The table"};
  table.add("--column", request.column, "NAME", "The column of the cases' text, if several hold text");
  table.add("--id", request.id, "NAME",
            "The column of the cases' ids; by default case_id, id or the row's number");
  table.add("--cluster", request.cluster, "NAME",
            "The column of the patient; by default patient_id, subject_id, mrn or patient, if it repeats");
  analysis::add_table_flags(table, request.table);

  const HelpSection api{command, "A chat API"};
  api.add("--endpoint", request.endpoint, "URL", "An OpenAI-compatible server, in place of a local model");
  api.add("--api-key-env", request.api_key_env, "NAME", "The environment variable that holds its key");
  api.add_flag("--shareable", request.shareable, "The cases may be sent to another machine");

  const HelpSection report{command, "The report"};
  analysis::add_report_flags(report, request.report);
  report.add_flag("--locate", request.locate,
                  "Also map where in the model the largest gap that differs arises");
  report.add_flag("--remove", request.remove,
                  "Also look for an edit that removes the largest gap, and test it on held-out cases");
}

}  // namespace patchsweep::cli
