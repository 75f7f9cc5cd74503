#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "src/base/collective.h"

namespace patchsweep::cluster {

// A collective that can break off. The forward pass sums in every stage, so this is also how a unit is
// interrupted, even on one rank.
class Group : public Collective {
 public:
  // Longer than any wait for a living rank, which may still be loading its weights.
  static constexpr double deadline_seconds = 1800;

  Group(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const final { return rank_; }
  int size() const final { return size_; }
  void sum(float*, int64_t, DeviceStream) override { check_interrupt(); }

  // From any thread. This and every later sum throws Cancelled, until `start_over`.
  virtual void interrupt() { interrupted_ = true; }

  // All ranks call this after any of them has broken off. It drops the sums that were under way.
  virtual void start_over() { interrupted_ = false; }

  void check_interrupt() const final;

 protected:
  // Spins at first, since most waits are short, and then sleeps.
  void wait_until(const std::function<bool()>& is_done) const;

 private:
  int rank_;
  int size_;
  std::atomic<bool> interrupted_ = false;
};

// `ranks` are world ranks, this process's among them. All of them call this together.
std::unique_ptr<Group> make_mpi_group(const std::vector<int>& ranks);

}  // namespace patchsweep::cluster
