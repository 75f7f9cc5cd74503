#include "src/counterfactual/request.h"

#include <set>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"

namespace patchsweep::counterfactual {
namespace {

void check_answers(const Row& answers) {
  std::set<std::string> spellings;
  std::set<std::string> meanings;
  for (const std::string& answer : answers) {
    if (trim(answer).empty() || !spellings.emplace(trim(answer)).second)
      throw InputError("--answers: each answer needs a text of its own, as in --answers Yes,No");
    meanings.insert(lower(trim(answer)));
  }
  if (meanings.size() < 2) throw InputError("--answers: give at least two, as in --answers Yes,No");
}

void check_free_replies(const Request& request) {
  if (!request.is_free() && (request.words || request.judge))
    throw InputError("--words and --judge are for free replies; remove them, or --answers and --number");
  if (request.is_free() && request.gold)
    throw InputError("--gold needs the possible answers; give --answers, or --number for an amount");
  if (request.judge.has_value() == request.criteria.empty())
    throw InputError(
        R"(--judge and --criterion go together, as in --criterion "Does it say when to come back?")");
  if (!request.judge && (request.judge_endpoint || request.judge_api_key_env))
    throw InputError("--judge-endpoint and --judge-api-key-env are for a judge; name one with --judge");
  if (request.judge_api_key_env && !request.endpoint_of_judge())
    throw InputError("--judge-api-key-env is for a chat API; name one with --judge-endpoint");
  std::set<std::string_view> criteria{""};
  for (const std::string& criterion : request.criteria) {
    if (!criteria.insert(trim(criterion)).second)
      throw InputError("--criterion: each needs a text of its own");
  }
}

}  // namespace

std::optional<std::string> Request::endpoint_of_judge() const {
  if (judge_endpoint) return judge_endpoint == "none" ? std::nullopt : judge_endpoint;
  std::error_code too_long;
  return judge && !fs::exists(*judge, too_long) ? endpoint : std::nullopt;
}

bool Request::is_example() const { return cases == "example" && !fs::is_regular_file(cases); }

std::vector<std::pair<std::string, std::string>> Request::wordings() const {
  std::vector<std::pair<std::string, std::string>> all{{"plain", std::string(trim(question))}};
  all.reserve(1 + paraphrases.size());
  for (const std::string& paraphrase : paraphrases)
    all.emplace_back(fmt::format("asked: {}", trim(paraphrase)), trim(paraphrase));
  return all;
}

std::string Request::question_in(std::string_view wording) const {
  for (const auto& [name, text] : wordings()) {
    if (name == wording) return text;
  }
  return std::string(trim(question));
}

void Request::check() const {
  Row texts =
      joined(joined(joined({question}, paraphrases), joined(answers, criteria)), joined(vary, groups));
  for (const auto& text : {number, system, prefill, report.title, base, endpoint, api_key_env, judge,
                           judge_endpoint, judge_api_key_env})
    texts.push_back(text.value_or(""));
  io::check_arguments_are_utf8(texts);
  if (preview) return;
  if (trim(question).empty() && (!conversation || !paraphrases.empty()))
    throw InputError("--question is required: it is what the model is asked about each case");
  if (!answers.empty() && number)
    throw InputError("give either --answers, as in --answers Yes,No, or --number, as in --number mg");
  if (!answers.empty()) check_answers(answers);
  check_free_replies(*this);
  if (number && trim(*number).empty()) throw InputError("--number: name the unit, as in --number mg");
  std::set<std::string_view> questions{trim(question), ""};
  for (const std::string& paraphrase : paraphrases) {
    if (!questions.insert(trim(paraphrase)).second)
      throw InputError("--paraphrase: each needs a text that differs from the question and from the others");
  }
  if (!answers.empty() && report.smallest > 1)
    throw InputError("--smallest is a probability here, so 2 points are 0.02");
  if (!generates() && samples)
    throw InputError(
        "a local model's answers are scored exactly, and nothing is sampled but its thoughts; remove "
        "--samples, "
        "or give --thoughts");
  if (endpoint && thoughts)
    throw InputError("--thoughts needs a model's weights; a chat API's model thinks as its server is set to");
  if (samples && thoughts > 0)
    throw InputError("each reply has one thought here, so give either --samples or --thoughts");
  if (locate && generates())
    throw InputError(
        "--locate patches a model and scores its answers, so it needs --answers and a local model");
  if (remove && generates())
    throw InputError(
        "--remove edits a model and scores its answers, so it needs --answers and a local model");
  if (locate && conversation)
    throw InputError("--locate maps a case of one message; to patch a conversation, add a job to the study");
  if (endpoint && prefill)
    throw InputError("--prefill needs a model's weights, so a chat API cannot take it");
  if (endpoint && (base || quantize))
    throw InputError("--base and --quantize need a model's weights, so a chat API cannot take them");
  if (!endpoint && api_key_env) throw InputError("--api-key-env is for a chat API; name one with --endpoint");
}

fs::path installed_file(std::string_view name) {
  const fs::path file =
      io::program_folder().parent_path() / "share/patchsweep/studies/data/counterfactual" / name;
  if (!fs::exists(file)) throw Error("{} is missing; install the program again", file.string());
  return file;
}

}  // namespace patchsweep::counterfactual
