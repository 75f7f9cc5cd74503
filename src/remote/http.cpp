#include "src/remote/http.h"

#include <arpa/inet.h>
#include <cpr/cpr.h>
#include <fmt/format.h>

#include <ctime>
#include <exception>

#include "src/base/error.h"
#include "src/base/strings.h"

namespace patchsweep::remote {
namespace {

void prepare(cpr::Session& session, const HttpRequest& request) {
  session.SetUrl(request.url);
  // A compressed answer would have other sizes and offsets than the file.
  cpr::Header headers{{"User-Agent", "patchsweep/" PATCHSWEEP_VERSION}, {"Accept-Encoding", "identity"}};
  if (!request.bearer_token.empty()) headers["Authorization"] = "Bearer " + request.bearer_token;
  if (request.from_byte > 0) headers["Range"] = fmt::format("bytes={}-", request.from_byte);
  session.SetHeader(headers);
  session.SetConnectTimeout(cpr::ConnectTimeout(std::chrono::milliseconds(15'000)));
  session.SetLowSpeed(cpr::LowSpeed(1, std::chrono::seconds(120)));
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    if (const auto bundle = environment_variable(name)) {
      session.SetSslOptions(cpr::Ssl(cpr::ssl::CaInfo{*bundle}));
      break;
    }
  }
}

HttpResponse summarize(const cpr::Response& response) {
  HttpResponse summary{.status = response.status_code};
  for (const auto& [name, value] : response.header) summary.headers[lower(name)] = value;
  if (response.error) summary.failure = response.error.message;
  return summary;
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool HttpResponse::worth_retrying() const {
  return !failure.empty() || status == 408 || status == 429 || status >= 500;
}

HttpResponse http_head(const HttpRequest& request) {
  cpr::Session session;
  prepare(session, request);
  session.SetRedirect(cpr::Redirect(false));
  return summarize(session.Head());
}

HttpResponse http_get(const HttpRequest& request,
                      const std::function<void(int64_t, std::string_view)>& receive) {
  cpr::Session session;
  prepare(session, request);
  int64_t received = 0;
  std::exception_ptr thrown;  // must not unwind through curl
  session.SetWriteCallback(cpr::WriteCallback([&](std::string_view piece, intptr_t) {
    long status = 0;
    curl_easy_getinfo(session.GetCurlHolder()->handle, CURLINFO_RESPONSE_CODE, &status);
    try {
      // A server that ignores the range answers 200 and starts over.
      if (status == 200 || status == 206) receive((status == 206 ? request.from_byte : 0) + received, piece);
    } catch (...) {
      thrown = std::current_exception();
    }
    received += std::ssize(piece);
    return !thrown;
  }));
  const cpr::Response response = session.Get();
  if (thrown) std::rethrow_exception(thrown);
  return summarize(response);
}

HttpResponse http_post(const HttpRequest& request, const HttpPost& post, std::string& answer) {
  cpr::Session session;
  prepare(session, request);
  session.UpdateHeader({{"Content-Type", "application/json"}, {"Expect", ""}});
  session.SetBody(cpr::Body(post.json));
  session.SetRedirect(cpr::Redirect(false));
  // A model may think in silence for long.
  session.SetLowSpeed(cpr::LowSpeed(0, std::chrono::seconds(0)));
  session.SetTimeout(std::chrono::milliseconds(static_cast<int64_t>(1000 * post.timeout_seconds)));
  session.SetProgressCallback(cpr::ProgressCallback([&](auto&&...) { return !post.is_cancelled(); }));
  if (examine_url(request.url).is_loopback) session.SetProxies({{"no_proxy", "*"}});
  cpr::Response response = session.Post();
  answer = std::move(response.text);
  return summarize(response);
}

UrlFacts examine_url(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return lower(text == nullptr ? "" : text);
  };
  const bool is_valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!is_valid || (scheme != "http" && scheme != "https"))
    throw InputError("write an address such as https://api.openai.com/v1 or http://localhost:8000/v1");
  if (!(part(CURLUPART_USER) + part(CURLUPART_PASSWORD) + part(CURLUPART_QUERY) + part(CURLUPART_FRAGMENT))
           .empty())
    throw InputError(
        "the address is stored with the results, so it may hold no user, password or query; put the key in "
        "the environment");
  const std::string host = part(CURLUPART_HOST);
  in_addr address{};
  const bool is_in_loopback_net = inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127.");
  return {.is_encrypted = scheme == "https",
          .is_loopback = is_in_loopback_net || host == "localhost" || host == "[::1]"};
}

std::optional<double> seconds_to_wait(const HttpResponse& response) {
  if (const auto milliseconds = parse_number(response.header("retry-after-ms"))) return *milliseconds / 1000;
  const std::string after = response.header("retry-after");
  if (const auto seconds = parse_number(after)) return seconds;
  const time_t date = curl_getdate(after.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::difftime(date, std::time(nullptr)));
}

std::string url_encode(std::string_view text) { return std::string(cpr::util::urlEncode(text)); }

}  // namespace patchsweep::remote
