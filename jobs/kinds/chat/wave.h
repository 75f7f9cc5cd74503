#pragma once

#include <map>

#include "src/base/collective.h"
#include "src/base/hash.h"
#include "src/remote/chat/client.h"
#include "src/store/schema.h"

namespace patchsweep::jobs {

namespace field = store::field;

struct ChatRequest {
  remote::ChatSettings settings;
  std::vector<remote::ChatQuestion> questions;

  void serialize(auto& archive) { archive(settings, questions); }
};

// A worker's side of a chat job: asks a unit's questions all at once.
class ChatWave {
 public:
  // An answer for each question, in their order.
  std::vector<remote::ChatAnswer> ask(const ChatRequest& request, const Collective& group);

 private:
  remote::ChatClient client_;
  std::map<Digest, remote::ChatAnswer> unsaved_;  // paid for in a unit that failed, and may be tried again
};

}  // namespace patchsweep::jobs
