#pragma once

#include <cstdint>

#include "src/core/patch.h"

namespace patchsweep {

// The ranks that hold one model between them. All of them make the same calls in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces `count` numbers, on the model's device, by their sums over the ranks.
  virtual void sum(void* numbers, int64_t count, Dtype dtype) = 0;

  // Returns once the sums asked for so far are done. Throws if they are not by the group's deadline.
  virtual void wait() {}

  // Throws Cancelled if the work has been told to break off. Sums do so by themselves.
  virtual void check_interrupt() const {}
};

class SingleRank final : public Collective {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void sum(void*, int64_t, Dtype) override {}
};

}  // namespace patchsweep
