#include "src/remote/repository.h"

#include <algorithm>
#include <cctype>

#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/remote/checksum.h"

namespace patchsweep::remote {
namespace {

bool is_hub_id(std::string_view name) {
  const auto parts = split(name, '/');
  return parts.size() <= 2 && std::ranges::all_of(parts, [](std::string_view part) {
           return !part.empty() && part[0] != '.' && std::ranges::all_of(part, [](unsigned char letter) {
             return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
           });
         });
}

}  // namespace

bool Repository::could_name_one(const std::string& name, const fs::path& relative_to) {
  return !name.empty() && (fs::exists(relative_to / name) || is_hub_id(name));
}

Repository::Repository(std::string name, const fs::path& relative_to, std::string revision,
                       std::span<const Origin> kept, bool must_reach_hub)
    : name_(std::move(name)),
      revision_(std::move(revision)),
      local_(fs::absolute(relative_to / name_).lexically_normal()) {
  if (fs::exists(relative_to / name_)) return;
  if (name_.ends_with(".gguf"))
    throw InputError("the file {} does not exist on {}; download it first", local_.string(), io::host_name());
  if (!is_hub_id(name_)) {
    throw InputError(
        "the model folder {} does not exist on {}; name a folder or a Hub id such as openai-community/gpt2",
        local_.string(), io::host_name());
  }
  HubModel& hub = open_on_hub();
  const auto is_this = [&](const Origin& origin) {
    return origin.name == name_ && origin.revision == revision_;
  };
  if (const auto earlier = std::ranges::find_if(kept, is_this); earlier != kept.end()) {
    hub.use_commit(earlier->commit);
  } else if (!is_hex(revision_, 40)) {
    find_newest_commit(hub, must_reach_hub);
  }
}

Repository::Repository(const Origin& origin)
    : name_(origin.name), revision_(origin.revision), local_(origin.name) {
  if (origin.is_on_hub()) open_on_hub().use_commit(origin.commit);
}

HubModel& Repository::open_on_hub() {
  const HubSettings settings = HubSettings::from_environment();
  is_reachable_ = !settings.offline;
  return hub_.emplace(settings, name_, revision_);
}

void Repository::find_newest_commit(HubModel& hub, bool must_reach_hub) {
  const std::string cached = hub.commit();
  if (cached.empty() || must_reach_hub) {
    hub.refresh();
    is_newest_ = true;
  } else if (is_reachable_) {
    is_newest_ = try_hub(hub, [&] { hub.refresh(); });
    if (!is_newest_)
      log_warning(
          "the Hub cannot be reached or refuses the token, so {} is used as it is cached, at {:.12}. Where "
          "there is no internet, set HF_HUB_OFFLINE=1",
          name_, cached);
  }
  if (!cached.empty() && hub.commit() != cached)
    log_info("'{}' of {} has moved from {:.12} to {:.12}, which is used", revision_, name_, cached,
             hub.commit());
}

bool Repository::try_hub(HubModel& hub, const std::function<void()>& ask) {
  if (!is_reachable_) return false;
  hub.give_up_early(true);
  try {
    ask();
  } catch (const std::runtime_error& error) {
    // There is no network, the token is missing on this node, or the cache is read-only.
    log_debug("{}", error.what());
    is_reachable_ = false;
  }
  hub.give_up_early(false);
  return is_reachable_;
}

fs::path Repository::folder() const { return hub_ ? fs::absolute(hub_->snapshot().value()) : local_; }

Origin Repository::origin() const {
  return {
      .name = hub_ ? name_ : local_.string(), .revision = revision_, .commit = hub_ ? hub_->commit() : ""};
}

bool Repository::holds(const std::string& file) const {
  return hub_ ? hub_->is_cached(file) : fs::exists(local_ / file);
}

bool Repository::holds_any(std::span<const char* const> files) const {
  return std::ranges::any_of(files, [&](const char* file) { return holds(file); });
}

bool Repository::fetch(const std::string& file) { return hub_ ? hub_->fetch(file) : holds(file); }

bool Repository::offers(const std::string& file) { return hub_ ? hub_->offers(file) : holds(file); }

bool Repository::fetch_if_reachable(const std::string& file) {
  if (!hub_ || holds(file) || hub_->known_to_lack(file) || hub_->known_to_have(file)) return fetch(file);
  if (!try_hub(*hub_, [&] { fetch(file); })) unknown_files_.insert(file);
  return holds(file);
}

void Repository::remember_revision() const {
  if (hub_) hub_->remember_revision();
}

void Repository::remember_new_revision() const {
  if (hub_ && is_newest_ && hub_->cached_commit().empty()) hub_->remember_revision();
}

}  // namespace patchsweep::remote
