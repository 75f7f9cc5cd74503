#include "src/remote/http.h"

#include <cpr/cpr.h>
#include <fmt/format.h>

#include <exception>

#include "src/base/strings.h"

namespace patchsweep {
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

std::string url_encode(std::string_view text) { return std::string(cpr::util::urlEncode(text)); }

}  // namespace patchsweep
