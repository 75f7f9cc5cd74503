#pragma once

#include <span>
#include <vector>

#include "src/base/error.h"

namespace patchsweep::engine {

double length_of(std::span<const float> vector);

// A vector of length 0 has no direction, and stays as it is.
void scale_to(std::span<float> vector, double length);

// It asks that reader · x be `value`, and moves the activation x along `vector` to make it so.
struct Direction {
  std::vector<float> vector;
  std::vector<float> reader;  // empty if it is the vector at a length of one
  double value = 0;

  const std::vector<float>& reader_or_vector() const { return reader.empty() ? vector : reader; }
};

// The value that `centre` has. The vector may have any length.
double midpoint_of(const Direction& direction, std::span<const float> centre);

// The directions of several concepts are seldom at right angles, so an edit along one would spoil the others.
// This replaces them by directions of length one that together ask for the same, and of which each reader
// gives 0 for the other vectors. Without readers, that is Gram-Schmidt. A direction that adds nothing becomes
// zero.
//
// False if no activation can meet them all, because one direction is given two values.
bool make_independent(std::span<Direction> directions);

// The error for that case.
InputError conflicting_values(int layer);

}  // namespace patchsweep::engine
