#include "src/remote/chat/client.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/io/regex.h"
#include "src/remote/chat/request_body.h"
#include "src/remote/retries.h"

namespace patchsweep::remote {
namespace {

struct Credentials {
  std::string variable;
  std::string key;
  std::string header;  // empty for a bearer token
};

Credentials credentials_for(const Endpoint& endpoint) {
  constexpr const char* azure_variable = "AZURE_OPENAI_API_KEY";
  const bool is_azure = !endpoint.query.empty();
  Credentials own{.variable = endpoint.key_variable, .header = endpoint.key_header};
  if (own.variable.empty()) {
    const bool has_only_usual =
        environment_variable("OPENAI_API_KEY") && !environment_variable(azure_variable);
    own.variable = is_azure && !has_only_usual ? azure_variable : "OPENAI_API_KEY";
  }
  own.key = trim(environment_variable(own.variable.c_str()).value_or(""));
  if (own.header.empty() && is_azure) own.header = "api-key";
  if (own.key.empty() || lower(own.header) == "authorization") own.header.clear();

  if (std::ranges::any_of(own.key, [](unsigned char letter) { return letter <= ' ' || letter > '~'; }))
    throw InputError("{} holds a space or a line break; set it to the key alone", own.variable);
  const UrlFacts facts = examine_url(endpoint.url);
  if (!own.key.empty() && !facts.is_encrypted && !facts.is_loopback)
    throw InputError("the key in {} would travel unencrypted to {}; use https, or unset it", own.variable,
                     endpoint.url);
  return own;
}

Reply post(const Endpoint& endpoint, const Credentials& credentials, const io::OrderedJson& body,
           const ChatClient::IsCancelled& is_cancelled) {
  const HttpRequest request{.url = endpoint.url + "/chat/completions" + endpoint.query,
                            .bearer_token = credentials.header.empty() ? credentials.key : ""};
  const HttpPost content{body.dump(), endpoint.timeout_seconds, is_cancelled, credentials.header,
                         credentials.key};
  std::string answer;
  HttpResponse response = http_post(request, content, answer);
  return {std::move(response), answer, credentials.key};
}

// Throws if trying again cannot help.
void check_passing(const ChatSettings& settings, const Credentials& credentials, const Reply& reply) {
  const std::string failure = reply.describe_failure(settings);
  const long status = reply.response().status;
  if (reply.is_out_of_quota()) throw Halt("{}: the account's quota is spent", failure);
  if (is_passing_failure(reply.response()) || status == 200) return;
  if (status == 401 || status == 403)
    throw InputError("{}; put a key that may use {} in {}", failure, settings.model, credentials.variable);
  if (status != 404 && status / 100 != 3)
    throw InputError("{}; {}", failure, advice_on_refusal(settings, reply));
  throw InputError("{}; check the model's name, and the endpoint, which {}", failure,
                   settings.endpoint.query.empty()
                       ? "usually ends in /v1"
                       : "for Azure ends in /openai/deployments/NAME?api-version=VERSION");
}

ChatAnswer checked_answer(const ChatSettings& settings, const Reply& reply) {
  ChatAnswer answer = reply.answer();
  const bool has_written = !answer.text.empty() && answer.finish != "refusal" && answer.finish != "filtered";
  if (settings.wants_top_tokens && has_written && !reply.has_top_tokens())
    throw InputError("{} gives no top_logprobs, which a score job needs; use a generate job",
                     settings.endpoint.url);
  return answer;
}

// Ollama cuts a prompt to its context, and tells of that only by the count. A word takes at least one token,
// and a context is a round number.
bool looks_cut(const ChatQuestion& question, int prompt_tokens) {
  constexpr int smallest_context = 32;
  static const io::Regex word(R"(\S+)");
  if (prompt_tokens < smallest_context) return false;
  const size_t words =
      word.find_all(question.system.value_or("")).size() + word.find_all(question.user).size();
  const auto is_round = [](int count) { return count % 512 == 0 || count % 1000 == 0; };
  return static_cast<size_t>(prompt_tokens) < words || is_round(prompt_tokens) || is_round(prompt_tokens + 1);
}

}  // namespace

std::optional<std::string> outside_destination(const std::string& address, const std::string& model) {
  if (!examine_url(address).is_loopback) return address;
  const std::string name = lower(model);
  if (name.ends_with("-cloud") || name.ends_with(":cloud")) return "Ollama's cloud, which runs " + model;
  return std::nullopt;
}

ChatAnswer ChatClient::ask(const ChatSettings& settings, const ChatQuestion& question,
                           const IsCancelled& is_cancelled) {
  ChatAnswer answer = exchange(settings, question, is_cancelled);
  if (looks_cut(question, answer.prompt_tokens) &&
      cuts_prompt(settings, question, answer.prompt_tokens, is_cancelled)) {
    return {.overflow = fmt::format("the server cut the prompt to {}; raise its context, as "
                                    "OLLAMA_CONTEXT_LENGTH does, or shorten the prompt",
                                    format_count(answer.prompt_tokens, "token"))};
  }
  return answer;
}

// A server that reads the whole prompt counts more tokens in a longer one.
bool ChatClient::cuts_prompt(ChatSettings settings, ChatQuestion question, int prompt_tokens,
                             const IsCancelled& is_cancelled) {
  constexpr int added_words = 8;
  constexpr int short_reply = 16;  // which even a reasoning model accepts
  for (int word = 0; word < added_words; ++word) question.user = "more " + question.user;
  settings.max_tokens = std::min(settings.max_tokens, short_reply);
  const int longer = exchange(settings, question, is_cancelled).prompt_tokens;
  return longer >= 0 && longer <= prompt_tokens;
}

ChatAnswer ChatClient::exchange(const ChatSettings& settings, const ChatQuestion& question,
                                const IsCancelled& is_cancelled) {
  const Credentials credentials = credentials_for(settings.endpoint);
  Dialect dialect = known_dialect();
  Retries retries(settings.endpoint.retries, question.seed);
  while (!is_cancelled()) {
    const Reply reply =
        post(settings.endpoint, credentials, request_body(settings, question, dialect), is_cancelled);
    if (reply.has_answer()) {
      learn(dialect);
      return checked_answer(settings, reply);
    }
    if (is_cancelled()) break;
    if (reply.is_filtered()) return {.finish = "filtered"};
    const std::string failure = reply.describe_failure(settings);
    if (reply.finds_prompt_too_long())
      return {.overflow = fmt::format(
                  "the prompt and max_tokens do not fit the model's context: {}; shorten either", failure)};
    if (reply.refuses_body() && adapt_to_refusal(dialect, settings, reply)) continue;
    check_passing(settings, credentials, reply);
    if (retries.wait_after(reply.response(), failure, is_cancelled)) continue;
    const long status = reply.response().status;
    if (status == 0 || status == 429 || retries.was_asked_for_long_wait())
      throw Halt("{}, {}", failure, retries.reason_to_stop());
    throw ServerError("{}, {}", failure, retries.reason_to_stop());
  }
  throw Cancelled("the unit was cancelled");
}

Dialect ChatClient::known_dialect() const {
  const std::scoped_lock lock(mutex_);
  return dialect_;
}

void ChatClient::learn(const Dialect& dialect) {
  const std::scoped_lock lock(mutex_);
  dialect_ = dialect;
}

}  // namespace patchsweep::remote
