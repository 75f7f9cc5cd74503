#pragma once

#include <optional>
#include <string>

namespace patchsweep::sharding {

// From the least to the most telling. When a group's ranks fail in different ways, the last one is the cause.
enum class Failure { cancelled, error, out_of_memory, halt, bad_input, device_fault, lost };

// What the master serves: work and results as bytes that it never looks into. A group has one unit at a time.
class Coordinator {
 public:
  virtual ~Coordinator() = default;

  // Unset if nothing can start now. The work is over when that is so and no unit is out.
  virtual std::optional<std::string> assign(int group) = 0;

  virtual void complete(int group, std::string result) = 0;
  virtual void fail(int group, Failure failure, const std::string& message) = 0;

  // The share of the group's unit that is done, every few seconds.
  virtual void note_progress(int group, double share) = 0;

  // Called a few times a second.
  virtual void tick() = 0;
};

}  // namespace patchsweep::sharding
