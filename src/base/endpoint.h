#pragma once

#include <string>

namespace patchsweep {

// An OpenAI-compatible chat API. The key itself is never held here.
struct Endpoint {
  std::string url;  // up to, but not including, /chat/completions
  std::string key_variable = "OPENAI_API_KEY";
  int concurrency = 8;
  int retries = 6;
  double timeout_seconds = 300;

  void serialize(auto& archive) { archive(url, key_variable, concurrency, retries, timeout_seconds); }
};

}  // namespace patchsweep
