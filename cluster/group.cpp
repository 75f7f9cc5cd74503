#include "cluster/group.h"

#include <bit>
#include <thread>

#include "cluster/transport.h"

namespace patchsweep {
namespace {

// bfloat16 is the upper half of a float32.
float widen(uint16_t half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16U); }

uint16_t round_to_even(float number) {
  const auto bits = std::bit_cast<uint32_t>(number);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

}  // namespace

void read_as_floats(const void* numbers, Dtype dtype, std::span<float> floats) {
  if (dtype == Dtype::float32) {
    std::copy_n(static_cast<const float*>(numbers), floats.size(), floats.begin());
  } else {
    std::ranges::transform(std::span(static_cast<const uint16_t*>(numbers), floats.size()), floats.begin(),
                           widen);
  }
}

void write_floats(std::span<const float> floats, Dtype dtype, void* numbers) {
  if (dtype == Dtype::float32) {
    std::ranges::copy(floats, static_cast<float*>(numbers));
  } else {
    std::ranges::transform(floats, static_cast<uint16_t*>(numbers), round_to_even);
  }
}

void Group::check_interrupt() const {
  if (interrupted_) throw Cancelled("the unit was cancelled");
}

void Group::wait_until(const std::function<bool()>& is_done) const {
  constexpr double spin_seconds = 0.005;
  const Clock::time_point start = Clock::now();
  const Backoff backoff;
  for (ListeningClock clock; !is_done();) {
    check_interrupt();
    if (clock.advance() > deadline_seconds)
      throw Error("the other ranks of the group have not come for {} s", deadline_seconds);
    if (seconds_since(start) < spin_seconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(backoff.pause() / 4);
    }
  }
}

}  // namespace patchsweep
