#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "src/base/endpoint.h"
#include "src/core/sampling.h"

namespace patchsweep::remote {

struct ChatSettings {
  Endpoint endpoint;
  std::string model;
  Sampling sampling;
  int max_tokens = 1;
  std::vector<std::string> stop;
  bool wants_top_tokens = false;
  bool is_private = false;  // the prompts hold a table's values, which a server's error message may repeat

  void serialize(auto& archive) {
    archive(endpoint, model, sampling, max_tokens, stop, wants_top_tokens, is_private);
  }
};

// The ways in which one server's requests differ from another's, as its refusals show them.
struct Dialect {
  // Old servers ignore the new name and would not stop, while new ones refuse the old name and say so.
  bool wants_max_completion_tokens = false;
  std::set<std::string> refused_neutral_fields;
};

struct ChatQuestion {
  std::optional<std::string> system;
  std::string user;
  int32_t seed = 0;

  void serialize(auto& archive) { archive(system, user, seed); }
};

struct ChatAnswer {
  std::string text;
  std::string finish;      // eos, length, refusal, filtered or other
  int prompt_tokens = -1;  // these two stay -1 if the server does not count
  int reply_tokens = -1;
  std::string served_by;
  std::string fingerprint;
  std::map<std::string, double> top_tokens;  // the log-probabilities of the likeliest first tokens

  // Why the prompt is too long for the server, if it is. There is then no answer.
  std::string overflow;
};

}  // namespace patchsweep::remote
