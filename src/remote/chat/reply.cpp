#include "src/remote/chat/reply.h"

#include <cmath>

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/regex.h"

namespace patchsweep::remote {
namespace {

// Servers repeat a wrong key. A short one is a local server's placeholder, and may be any word.
std::string without_key(const std::string& text, const std::string& key) {
  constexpr size_t shortest_secret = 12;
  return key.size() < shortest_secret ? text : replace_all(text, key, "[key]");
}

}  // namespace

Reply::Reply(HttpResponse response, std::string_view body, std::string key)
    : response_(std::move(response)), key_(std::move(key)) {
  try {
    const io::Json parsed = io::parse_json(io::repair_utf8(body));
    // Gemini puts its error in a list.
    json_ = parsed.is_array() && parsed.size() == 1 ? parsed[0] : parsed;
  } catch (const InputError&) {
    json_ = nullptr;
  }
}

const io::Json& Reply::at(const char* path) const {
  static const io::Json none;
  const io::Json::json_pointer pointer(path);
  return json_.contains(pointer) ? json_[pointer] : none;
}

std::string Reply::text(const char* path) const {
  return at(path).is_string() ? without_key(at(path), key_) : "";
}

int Reply::count(const char* path) const { return at(path).is_number_unsigned() ? at(path).get<int>() : -1; }

// Some servers give the content in parts. A reasoning model's thoughts come in other fields, and are left
// out.
std::string Reply::content() const {
  const char* path = "/choices/0/message/content";
  std::string joined = text(path);
  for (size_t part = 0; at(path).is_array() && part < at(path).size(); ++part)
    joined += text(fmt::format("{}/{}/text", path, part).c_str());
  return joined;
}

std::string Reply::error_message() const {
  return text("/error/message") + text("/error") + text("/message") + text("/detail");
}

bool Reply::has_answer() const {
  const std::string reason = text("/choices/0/finish_reason");
  return response_.status == 200 && at("/choices/0/message").is_object() && reason != "abort" &&
         reason != "error";
}

// Two tokens may have the same text, and their probabilities then add up.
std::map<std::string, double> Reply::top_tokens() const {
  constexpr double not_computed = -9999;  // OpenAI's mark for a token outside its list
  std::map<std::string, double> tokens;
  for (const io::Json& entry : has_top_tokens() ? at(top_tokens_path) : io::Json::array()) {
    if (!io::has(entry, "token") || !entry["token"].is_string() || !io::has(entry, "logprob") ||
        !entry["logprob"].is_number())
      continue;
    const double logprob = entry["logprob"];
    if (logprob <= not_computed) continue;
    const auto [known, is_new] = tokens.try_emplace(entry["token"], logprob);
    if (is_new) continue;
    known->second =
        std::max(known->second, logprob) + std::log1p(std::exp(-std::abs(known->second - logprob)));
  }
  return tokens;
}

ChatAnswer Reply::answer() const {
  static const std::map<std::string, std::string> finishes{
      {"stop", "eos"}, {"eos", "eos"}, {"length", "length"}, {"content_filter", "filtered"}};
  const std::string refusal = text("/choices/0/message/refusal");
  const auto finish = finishes.find(text("/choices/0/finish_reason"));
  ChatAnswer answer{.text = content().empty() ? refusal : content(),
                    .finish = finish == finishes.end() ? "other" : finish->second,
                    .prompt_tokens = count("/usage/prompt_tokens"),
                    .reply_tokens = count("/usage/completion_tokens"),
                    .served_by = text("/model"),
                    .fingerprint = text("/system_fingerprint"),
                    .top_tokens = top_tokens()};
  if (!refusal.empty()) answer.finish = "refusal";
  return answer;
}

bool Reply::is_filtered() const {
  const std::string code = text("/error/code");
  return code == "content_filter" || code == "content_policy_violation" || code == "invalid_prompt";
}

bool Reply::is_out_of_quota() const {
  return text("/error/code") == "insufficient_quota" || text("/error/type") == "insufficient_quota" ||
         response_.status == 402;
}

// Only OpenAI and llama.cpp have a code for it. The others say it in words.
bool Reply::finds_prompt_too_long() const {
  static const io::Regex words(
      "(?i)context[ _](length|size|window|limit)|(prompt|input) is too long|maximum model length|input token "
      "count|"
      "string_above_max_length");
  return response_.status == 413 ||
         (refuses_body() &&
          words.finds(fmt::format("{} {} {}", text("/error/code"), text("/error/type"), error_message())));
}

bool Reply::names(std::string_view field) const {
  // FastAPI lists each field that it refuses in `detail`.
  const std::string details = at("/detail").is_array() ? at("/detail").dump() : "";
  return io::Regex(fmt::format(R"(\b{}\b)", field))
      .finds(fmt::format("{} {} {}", text("/error/param"), error_message(), details));
}

std::string Reply::describe_failure(const ChatSettings& settings) const {
  static const io::Regex plain_word(R"(\A[a-z_.]{1,40}\z)");
  const std::string& url = settings.endpoint.url;
  if (!response_.failure.empty()) return fmt::format("{} did not answer ({})", url, response_.failure);
  std::string failure = fmt::format("{} answered {}", url, response_.status);
  if (response_.status == 200)
    failure += at("/choices/0/message").is_object() ? ", but broke its reply off" : " with no choice";
  for (const char* path : {"/error/code", "/error/param"}) {
    if (plain_word.finds(text(path))) failure += ", " + text(path);
  }
  const bool may_hold_secrets = settings.is_private || response_.status == 401 || response_.status == 403;
  return may_hold_secrets || error_message().empty() ? failure
                                                     : fmt::format("{} ({:.300?})", failure, error_message());
}

}  // namespace patchsweep::remote
