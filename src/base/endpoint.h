#pragma once

#include <string>
#include <vector>

namespace patchsweep {

// An OpenAI-compatible chat API. The key itself is never held here.
struct Endpoint {
  std::string url;           // up to, but not including, /chat/completions
  std::string query;         // Azure's ?api-version=..., or empty
  std::string key_variable;  // empty for the usual one
  std::string key_header;    // empty for the usual one
  int concurrency = 8;
  int retries = 6;
  double timeout_seconds = 300;
  std::vector<std::string> omitted;  // fields that no request has, sorted
  std::string extra_body = "{}";     // JSON, with fields that every request has

  std::string address() const { return url + query; }
  bool changes_requests() const { return !omitted.empty() || extra_body != "{}"; }

  void serialize(auto& archive) {
    archive(url, query, key_variable, key_header, concurrency, retries, timeout_seconds, omitted, extra_body);
  }
};

}  // namespace patchsweep
