#pragma once

#include <map>

#include "jobs/kinds/request.h"
#include "src/base/collective.h"
#include "src/store/columns.h"

namespace patchsweep {

// A worker's side of a chat job: asks a unit's questions all at once.
class ChatWave {
 public:
  Columns ask(const ChatRequest& request, const Collective& group);

 private:
  ChatClient client_;
  std::map<Digest, ChatAnswer> unsaved_;  // paid for in a unit that failed, and may be tried again
};

}  // namespace patchsweep
