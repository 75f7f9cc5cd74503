#include "src/remote/chat_api.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/random.h"
#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/json.h"
#include "src/io/regex.h"
#include "src/remote/http.h"

namespace patchsweep::remote {
namespace {

std::string key_for(const Endpoint& endpoint) {
  std::string key(trim(environment_variable(endpoint.key_variable.c_str()).value_or("")));
  if (std::ranges::any_of(key, [](unsigned char letter) { return letter <= ' ' || letter > '~'; }))
    throw InputError("{} holds a space or a line break; set it to the key alone", endpoint.key_variable);
  const UrlFacts facts = examine_url(endpoint.url);
  if (!key.empty() && !facts.is_encrypted && !facts.is_loopback)
    throw InputError("the key in {} would travel unencrypted to {}; use https, or unset it",
                     endpoint.key_variable, endpoint.url);
  return key;
}

// Servers repeat a wrong key. A short one is a local server's placeholder, and may be any word.
std::string without_key(const std::string& text, const std::string& key) {
  constexpr size_t shortest_secret = 12;
  return key.size() < shortest_secret ? text : replace_all(text, key, "[key]");
}

std::string body_of(const ChatSettings& settings, const ChatQuestion& question, bool has_new_limit_name) {
  io::OrderedJson body{{"model", settings.model},
                       {"messages", io::OrderedJson::array()},
                       {"temperature", settings.sampling.temperature},
                       {"seed", question.seed}};
  if (question.system) body["messages"].push_back({{"role", "system"}, {"content", *question.system}});
  body["messages"].push_back({{"role", "user"}, {"content", question.user}});
  body[has_new_limit_name ? "max_completion_tokens" : "max_tokens"] = settings.max_tokens;
  if (settings.sampling.top_p < 1) body["top_p"] = settings.sampling.top_p;
  if (settings.sampling.top_k > 0) body["top_k"] = settings.sampling.top_k;
  if (!settings.stop.empty()) body["stop"] = settings.stop;
  return body.dump();
}

// A server's answer, which may be anything.
class Reply {
 public:
  Reply(std::string_view body, std::string key) : key_(std::move(key)) {
    try {
      json_ = io::parse_json(io::repair_utf8(body));
    } catch (const InputError&) {
      json_ = nullptr;
    }
  }

  const io::Json& at(const char* path) const {
    static const io::Json none;
    const io::Json::json_pointer pointer(path);
    return json_.contains(pointer) ? json_[pointer] : none;
  }

  std::string text(const char* path) const { return at(path).is_string() ? without_key(at(path), key_) : ""; }
  int count(const char* path) const { return at(path).is_number_unsigned() ? at(path).get<int>() : -1; }

  // Some servers give the content in parts.
  std::string content() const {
    const char* path = "/choices/0/message/content";
    std::string joined = text(path);
    for (size_t part = 0; at(path).is_array() && part < at(path).size(); ++part)
      joined += text(fmt::format("{}/{}/text", path, part).c_str());
    return joined;
  }

  std::string error_message() const {
    return text("/error/message") + text("/error") + text("/message") + text("/detail");
  }

 private:
  io::Json json_;
  std::string key_;
};

ChatAnswer answer_in(const Reply& reply) {
  const std::string refusal = reply.text("/choices/0/message/refusal");
  const std::string reason = reply.text("/choices/0/finish_reason");
  return {.text = reply.content().empty() ? refusal : reply.content(),
          .finish = !refusal.empty()                      ? "refusal"
                    : reason == "stop" || reason == "eos" ? "eos"
                    : reason == "length"                  ? "length"
                    : reason == "content_filter"          ? "filtered"
                                                          : "other",
          .prompt_tokens = reply.count("/usage/prompt_tokens"),
          .reply_tokens = reply.count("/usage/completion_tokens"),
          .served_by = reply.text("/model"),
          .fingerprint = reply.text("/system_fingerprint")};
}

std::string describe_failure(const ChatSettings& settings, const HttpResponse& response, const Reply& reply) {
  static const io::Regex plain_word(R"(\A[a-z_.]{1,40}\z)");
  const std::string& url = settings.endpoint.url;
  if (!response.failure.empty()) return fmt::format("{} did not answer ({})", url, response.failure);
  std::string text =
      fmt::format("{} answered {}{}", url, response.status, response.status == 200 ? " with no choice" : "");
  for (const char* path : {"/error/code", "/error/param"}) {
    if (plain_word.finds(reply.text(path))) text += ", " + reply.text(path);
  }
  const bool may_hold_secrets = settings.is_private || response.status == 401 || response.status == 403;
  return may_hold_secrets || reply.error_message().empty()
             ? text
             : fmt::format("{} ({:.300?})", text, reply.error_message());
}

const char* mend_for(long status) {
  if (status == 404 || status / 100 == 3)
    return "check the model's name, and the endpoint, which usually ends in /v1";
  return "check the model's name and the job's settings";
}

// Throws if trying again cannot help.
void check_passing(const ChatSettings& settings, const HttpResponse& response, const Reply& reply) {
  const std::string failure = describe_failure(settings, response, reply);
  if (reply.text("/error/code") == "insufficient_quota" ||
      reply.text("/error/type") == "insufficient_quota" || response.status == 402)
    throw Halt("{}: the account's quota is spent", failure);
  if (response.worth_retrying() || response.status == 409 || response.status == 200) return;
  if (response.status == 401 || response.status == 403)
    throw InputError("{}; put a key that may use {} in {}", failure, settings.model,
                     settings.endpoint.key_variable);
  throw InputError("{}; {}", failure, mend_for(response.status));
}

// Requests that failed together spread out, each by its own seed.
double pause_before_retry(const HttpResponse& response, const ChatQuestion& question, int attempt) {
  const double own = std::min(60.0, 0.5 * std::exp2(attempt)) * (1 - uniform({}, question.seed, attempt) / 4);
  return seconds_to_wait(response).value_or(own);
}

}  // namespace

ChatAnswer ChatClient::ask(const ChatSettings& settings, const ChatQuestion& question,
                           const std::function<bool()>& is_cancelled) {
  constexpr double longest_pause = 900;
  const HttpRequest request{.url = settings.endpoint.url + "/chat/completions",
                            .bearer_token = key_for(settings.endpoint)};
  for (int attempt = 0;;) {
    if (is_cancelled()) throw Cancelled("the unit was cancelled");
    const bool has_new_name = wants_new_limit_name_;
    std::string body;
    const HttpResponse response = http_post(
        request, {body_of(settings, question, has_new_name), settings.endpoint.timeout_seconds, is_cancelled},
        body);
    const Reply reply(body, request.bearer_token);
    if (response.status == 200 && reply.at("/choices/0/message").is_object()) return answer_in(reply);
    if (is_cancelled()) continue;
    if (const std::string code = reply.text("/error/code");
        code == "content_filter" || code == "content_policy_violation" || code == "invalid_prompt")
      return {.finish = "filtered"};
    if (response.status == 400 && !has_new_name &&
        reply.error_message().find("max_completion_tokens") != std::string::npos) {
      wants_new_limit_name_ = true;
      continue;
    }
    check_passing(settings, response, reply);
    const std::string failure = describe_failure(settings, response, reply);
    const double pause = pause_before_retry(response, question, attempt);
    if (pause > longest_pause) throw Halt("{}, and asks for a wait of {}", failure, format_duration(pause));
    if (attempt++ == settings.endpoint.retries) {
      if (response.status == 0 || response.status == 429)
        throw Halt("{}, {}", failure, format_count(attempt, "time"));
      throw ServerError("{}, {}", failure, format_count(attempt, "time"));
    }
    write_log(pause < 5 ? LogLevel::debug : LogLevel::warning,
              fmt::format("{}; trying again in {:.1f} s", failure, pause));
    for (const Clock::time_point start = Clock::now(); seconds_since(start) < pause && !is_cancelled();)
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace patchsweep::remote
