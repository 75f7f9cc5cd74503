#include "src/remote/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "src/base/clock.h"
#include "src/base/error.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/remote/checksum.h"

namespace patchsweep::remote {
namespace {

HttpResponse with_retries(const std::function<HttpResponse()>& exchange) {
  constexpr int attempts = 4;
  for (int attempt = 1;; ++attempt) {
    HttpResponse response = exchange();
    if (!response.worth_retrying() || attempt == attempts) return response;
    const int64_t asked = parse_integer(response.header("retry-after")).value_or(0);
    std::this_thread::sleep_for(
        std::chrono::milliseconds(std::max<int64_t>(1000 * std::min<int64_t>(asked, 60), 125 << attempt)));
  }
}

std::string bare_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return replace_all(etag, "\"", "");
}

void wait_for_lock(const io::File& lock, const std::string& file) {
  for (bool told = false; lock.try_lock() == io::File::Lock::held_by_another; told = true) {
    if (!told) log_info("waiting for another program that is downloading {}", file);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

fs::path with_parents(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const auto either = [](const char* first, const char* second) {
    const auto value = environment_variable(first);
    return value ? value : environment_variable(second);
  };
  const fs::path home = environment_variable("HF_HOME").value_or(io::user_cache_folder() / "huggingface");
  const std::string offline = lower(either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE").value_or(""));
  HubSettings settings{.endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co"),
                       .cache = either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE").value_or(home / "hub"),
                       .token = either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN").value_or(""),
                       .offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true"};
  const fs::path token_file = environment_variable("HF_TOKEN_PATH").value_or(home / "token");
  if (std::error_code unreadable; settings.token.empty() && fs::exists(token_file, unreadable)) {
    settings.token = io::read_file(token_file);
  }
  settings.token = std::string(trim(settings.token));
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  return settings;
}

HubModel::HubModel(HubSettings settings, std::string id, std::string revision)
    : settings_(std::move(settings)),
      id_(std::move(id)),
      revision_(std::move(revision)),
      folder_(settings_.cache / ("models--" + replace_all(id_, "/", "--"))) {
  if (!io::stays_inside(revision_))
    throw InputError("'{}' is no revision; name a branch, tag or commit", revision_);
  const fs::path reference = folder_ / "refs" / revision_;
  if (is_hex(revision_, 40)) {
    commit_ = revision_;
  } else if (fs::is_regular_file(reference)) {
    commit_ = trim(io::read_file(reference));
    if (!is_hex(commit_, 40)) commit_.clear();
  }
}

std::optional<fs::path> HubModel::snapshot() const {
  if (commit_.empty()) return std::nullopt;
  return folder_ / "snapshots" / commit_;
}

bool HubModel::known_to_lack(const std::string& file) const {
  return !commit_.empty() && fs::exists(folder_ / ".no_exist" / commit_ / file);
}

void HubModel::refresh() {
  commit_.clear();
  const auto config = describe("config.json");
  if (!config)
    throw InputError("the Hub has no config.json for {} at revision '{}'; check both names", id_, revision_);
  commit_ = config->commit;
}

void HubModel::remember_revision() const {
  const fs::path reference = folder_ / "refs" / revision_;
  if (revision_ == commit_ || (fs::exists(reference) && trim(io::read_file(reference)) == commit_)) return;
  io::real_disk().replace(with_parents(reference), commit_, io::Readers::as_umask_allows);
}

bool HubModel::fetch(const std::string& file) {
  if (commit_.empty()) refresh();
  const fs::path link = *snapshot() / file;
  if (fs::exists(link)) return true;
  if (known_to_lack(file)) return false;

  const auto remote = describe(file);
  if (!remote) {
    io::real_disk().replace(with_parents(folder_ / ".no_exist" / commit_ / file), "",
                            io::Readers::as_umask_allows);
    return false;
  }
  const io::File lock(
      with_parents(settings_.cache / ".locks" / folder_.filename() / (remote->hash + ".lock")),
      O_RDWR | O_CREAT, io::Readers::as_umask_allows);
  wait_for_lock(lock, file);
  const fs::path blob = with_parents(folder_ / "blobs" / remote->hash);
  if (!fs::exists(blob)) download(file, *remote, blob);
  if (!fs::exists(with_parents(link))) {
    fs::remove(link);  // it may point to a blob that was deleted
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }
  return true;
}

HttpRequest HubModel::request_for(const std::string& file) const {
  const std::string path = replace_all(url_encode(file), "%2F", "/");
  const std::string version = commit_.empty() ? url_encode(revision_) : commit_;
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_, version, path),
          .bearer_token = settings_.token};
}

std::optional<HubModel::RemoteFile> HubModel::describe(const std::string& file) const {
  if (settings_.offline) {
    throw InputError(
        "offline mode is on, and {} lacks {} of {}; run 'patchsweep fetch' where there is internet",
        settings_.cache.string(), file, id_);
  }
  HttpRequest request = request_for(file);
  HttpResponse response;
  // A redirect within the Hub is a renamed model or a small file; one that leaves it already describes the
  // file.
  for (int redirects = 0; redirects < 5; ++redirects) {
    response = with_retries([&] { return http_head(request); });
    const std::string location = response.header("location");
    if (response.status / 100 != 3 || !location.starts_with('/')) break;
    const size_t origin_end = request.url.find('/', request.url.find("//") + 2);
    request.url = request.url.substr(0, origin_end) + location;
  }
  const std::string code = response.header("x-error-code");
  if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return std::nullopt;
  if (!response.failure.empty() || response.status >= 400) explain(file, response);

  const bool linked = response.headers.contains("x-linked-etag");
  const std::string size =
      response.header(response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  RemoteFile remote{.commit = response.header("x-repo-commit"),
                    .hash = bare_etag(response.header(linked ? "x-linked-etag" : "etag")),
                    .size = parse_integer(size).value_or(0)};
  if (!is_hex(remote.commit, 40) || !(is_hex(remote.hash, 40) || is_hex(remote.hash, 64))) {
    throw Error("{} does not answer as the Hub does; check HF_ENDPOINT and any proxy", settings_.endpoint);
  }
  return remote;
}

void HubModel::download(const std::string& file, const RemoteFile& remote, const fs::path& blob) const {
  const fs::path partial = blob.string() + ".incomplete";
  io::File out(partial, O_WRONLY | O_CREAT | O_APPEND, io::Readers::as_umask_allows);
  const int64_t had = out.size();
  log_info("downloading {} of {} ({}){}", file, id_, format_bytes(remote.size),
           had > 0 ? ", going on from " + format_bytes(had) : "");
  const Clock::time_point start = Clock::now();
  Throttle progress(2);
  const auto receive = [&](int64_t offset, std::string_view piece) {
    if (offset == 0) out.truncate();
    out.write(piece);
    if (!progress.due() || offset <= had) return;
    const double rate = static_cast<double>(offset - had) / seconds_since(start);
    log_info("{}: {} of {}, {}/s, {} left", file, format_bytes(offset), format_bytes(remote.size),
             format_bytes(static_cast<int64_t>(rate)),
             format_duration(static_cast<double>(remote.size - offset) / rate));
  };
  // Attempts are counted anew whenever bytes arrive, so a long download survives many breaks.
  for (int64_t before = had; had == 0 || had < remote.size; before = out.size()) {
    HttpRequest request = request_for(file);
    const HttpResponse response = with_retries([&] {
      request.from_byte = out.size();
      return http_get(request, receive);
    });
    if (response.failure.empty() && response.status / 100 == 2) break;
    if (out.size() <= before) explain(file, response);
  }
  io::real_disk().finish(out);
  if ((remote.hash.size() == 64 ? sha256_of_file(partial) : git_sha1_of_file(partial)) != remote.hash) {
    fs::remove(partial);
    throw Error("{} of {} arrived damaged and was removed; run the command again", file, id_);
  }
  io::real_disk().publish(partial, blob);
  if (remote.hash.size() == 64) remember_sha256(blob, remote.hash);
}

void HubModel::explain(const std::string& file, const HttpResponse& response) const {
  const std::string code = response.header("x-error-code");
  const char* token = settings_.token.empty() ? "No token is set now" : "The token that is set has no access";
  if (code == "GatedRepo") {
    throw InputError(
        "{0} is gated. Accept its terms at {1}/{0}, make a token at {1}/settings/tokens, and put it in "
        "HF_TOKEN. {2}",
        id_, settings_.endpoint, token);
  }
  if (code == "RevisionNotFound")
    throw InputError("{} has no revision '{}'; name a branch, tag or commit", id_, revision_);
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    throw InputError(
        "{} is no folder, and the Hub does not offer it. Check the name; a private or gated model needs "
        "HF_TOKEN. {}",
        id_, token);
  }
  throw Error(
      "cannot get {} of {} from {} ({}). Run the command again to go on. For nodes with no internet, run "
      "'patchsweep fetch' elsewhere first",
      file, id_, settings_.endpoint,
      response.failure.empty() ? fmt::format("HTTP status {}", response.status) : response.failure);
}

}  // namespace patchsweep::remote
