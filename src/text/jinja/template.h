#pragma once

#include <functional>
#include <string_view>

#include "src/text/jinja/scope.h"

namespace patchsweep::text::jinja {

// How a statement ends: by going on to the next, or by leaving its loop's turn.
enum class Flow { onward, next_turn, out_of_loop };
using Statement = std::function<Flow(Scope&, TracedText& output)>;

// The part of Jinja that chat templates use, with the settings that transformers renders them with.
// Whatever lies outside that part is an error, never a different text.
class Template {
 public:
  explicit Template(std::string_view source);

  TracedText render(Dict variables) const;

 private:
  Statement body_;
};

}  // namespace patchsweep::text::jinja
