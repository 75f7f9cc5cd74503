#pragma once

#include "src/text/jinja/value.h"

namespace patchsweep::text::jinja {

// Counts how deep a recursion has gone, for as long as it lives.
class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) {
    if (depth_ >= deepest_nesting) throw InputError("it is nested more than {} deep", deepest_nesting);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

// What one rendering has used up.
struct Effort {
  int64_t steps = 0;
  int depth = 0;
};

// The variables of a template, a loop's turn or a macro's call. A scope outlives those inside it.
struct Scope {
  Effort& effort;
  const Scope* outer = nullptr;
  Dict variables;

  Scope inner() const { return {.effort = effort, .outer = this}; }
  const Scope& outermost() const { return outer == nullptr ? *this : outer->outermost(); }

  Value lookup(std::string_view name) const {
    if (const Value* found = find(variables, name)) return *found;
    return outer == nullptr ? Value() : outer->lookup(name);
  }

  void count_step() const {
    if (++effort.steps > most_steps) throw InputError("it takes more than {} steps", most_steps);
  }
};

}  // namespace patchsweep::text::jinja
