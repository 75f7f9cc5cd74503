#include "src/remote/repository.h"

#include <algorithm>
#include <cctype>

#include "src/base/log.h"
#include "src/base/strings.h"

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
  return !name.empty() && (fs::is_directory(relative_to / name) || is_hub_id(name));
}

Repository::Repository(std::string name, const fs::path& relative_to, const std::string& revision,
                       bool refresh)
    : name_(std::move(name)), local_(fs::absolute(relative_to / name_).lexically_normal()) {
  if (fs::is_directory(relative_to / name_)) return;
  if (fs::is_regular_file(local_))
    throw InputError(
        "{} is a file; name the folder that holds config.json. A GGUF file can only be served, and used "
        "through a chat API",
        local_.string());
  if (!is_hub_id(name_)) {
    throw InputError(
        "the model folder {} does not exist; name a folder or a Hub id such as openai-community/gpt2",
        local_.string());
  }
  const HubSettings settings = HubSettings::from_environment();
  is_reachable_ = !settings.offline;
  hub_.emplace(settings, name_, revision);
  if (refresh) hub_->refresh();
}

fs::path Repository::folder() const { return hub_ ? fs::absolute(hub_->snapshot().value()) : local_; }

std::string Repository::commit() const { return hub_ ? folder().filename().string() : ""; }

bool Repository::holds(const std::string& file) const {
  return hub_ ? hub_->is_cached(file) : fs::exists(local_ / file);
}

bool Repository::holds_any(std::span<const char* const> files) const {
  return std::ranges::any_of(files, [&](const char* file) { return holds(file); });
}

bool Repository::fetch(const std::string& file) { return hub_ ? hub_->fetch(file) : holds(file); }

bool Repository::offers(const std::string& file) { return hub_ ? hub_->offers(file) : holds(file); }

bool Repository::fetch_if_reachable(const std::string& file) {
  if (!hub_ || holds(file) || hub_->known_to_lack(file)) return holds(file);
  bool is_there = false;
  hub_->give_up_early(true);
  try {
    is_there = is_reachable_ && hub_->fetch(file);
  } catch (const std::runtime_error& error) {
    // There is no network, the token is missing on this node, or the cache is read-only.
    log_debug("{}", error.what());
    is_reachable_ = false;
  }
  hub_->give_up_early(false);
  if (!is_reachable_) unknown_files_.push_back(file);
  return is_there;
}

void Repository::remember_revision() const {
  if (hub_) hub_->remember_revision();
}

}  // namespace patchsweep::remote
