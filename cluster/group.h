#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "src/model/collective.h"

namespace patchsweep {

// A collective that can break off. The forward pass sums in every stage, so this is also how a unit is
// interrupted, even on one rank.
class Group : public Collective {
 public:
  // Longer than any wait for a living rank, which may still be loading its weights.
  static constexpr double deadline_seconds = 1800;

  Group(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const final { return rank_; }
  int size() const final { return size_; }
  void sum(void*, int64_t, Dtype) override { check_interrupt(); }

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

// On the host, sums are made in float32 whatever the model's type.
void read_as_floats(const void* numbers, Dtype dtype, std::span<float> floats);
void write_floats(std::span<const float> floats, Dtype dtype, void* numbers);

// `ranks` are world ranks, this process's among them. All of them call this together.
std::unique_ptr<Group> make_mpi_group(const std::vector<int>& ranks);

}  // namespace patchsweep
