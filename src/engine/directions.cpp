#include "src/engine/directions.h"

#include <algorithm>
#include <cmath>

#include "src/core/fitted.h"

namespace patchsweep::engine {
namespace {

// What is left of a unit vector, or of a value, counts as rounding if it is a smaller share than this.
constexpr double negligible = 1e-4;

void subtract(std::span<float> vector, double factor, std::span<const float> other) {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] = static_cast<float>(vector[i] - factor * other[i]);
}

void take_out(Direction& own, const Direction& earlier) {
  const double read_of_earlier = dot(own.reader_or_vector(), earlier.vector);
  own.value -= read_of_earlier * earlier.value;
  subtract(own.reader, read_of_earlier, earlier.reader_or_vector());
  subtract(own.vector, dot(earlier.reader_or_vector(), own.vector), earlier.vector);
}

// The vector has a length of one, and the earlier directions are independent already.
bool separate(Direction& own, std::span<const Direction> earlier) {
  const auto has_reader = [](const Direction& other) { return !other.reader.empty(); };
  if (own.reader.empty() && std::ranges::any_of(earlier, has_reader)) own.reader = own.vector;
  const double asked = own.value;
  // Where two concepts nearly agree, one pass leaves its own rounding errors along the earlier vectors.
  for (int pass = 0; pass < 2; ++pass) {
    for (const Direction& other : earlier) take_out(own, other);
  }
  const double length = length_of(own.vector);
  const double reading = length > negligible ? dot(own.reader_or_vector(), own.vector) / length : 0;
  if (std::abs(reading) <= negligible) {
    const bool is_met = std::abs(own.value) <= negligible * std::max(1.0, std::abs(asked));
    own = {.vector = std::vector<float>(own.vector.size())};
    return is_met;
  }
  scale_to(own.vector, 1);
  for (float& number : own.reader) number = static_cast<float>(number / reading);
  own.value /= reading;
  return true;
}

}  // namespace

double length_of(std::span<const float> vector) { return std::sqrt(dot(vector, vector)); }

void scale_to(std::span<float> vector, double length) {
  const double factor = length / std::max(length_of(vector), 1e-30);
  for (float& number : vector) number = static_cast<float>(number * factor);
}

double midpoint_of(const Direction& direction, std::span<const float> centre) {
  if (!direction.reader.empty()) return dot(direction.reader, centre);
  return dot(direction.vector, centre) / std::max(length_of(direction.vector), 1e-30);
}

InputError conflicting_values(int layer) {
  return InputError(
      "at layer {}, one of the sources of a `set` lies along the others, and no activation has all their "
      "values; leave that source out",
      layer);
}

bool make_independent(std::span<Direction> directions) {
  bool can_be_met = true;
  for (size_t index = 0; index < directions.size(); ++index) {
    Direction& own = directions[index];
    if (length_of(own.vector) == 0) continue;
    scale_to(own.vector, 1);
    if (index > 0 && !separate(own, directions.first(index))) can_be_met = false;
  }
  return can_be_met;
}

}  // namespace patchsweep::engine
