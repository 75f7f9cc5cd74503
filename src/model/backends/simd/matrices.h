#pragma once

#include "src/model/backend.h"
#include "src/model/backends/simd/simd.h"

namespace patchsweep::model::simd {

// What multiplies two bfloat16 matrices. All three sum in float32.
enum class Bfloat16Unit { float32_products, pair_products, amx };

Bfloat16Unit fastest_bfloat16_unit();

// Packs matrices into panels, and multiplies by them on all threads.
class Matrices {
 public:
  // With a unit, the rows that enter a product are rounded to bfloat16. Without one, they stay float32.
  explicit Matrices(std::optional<Bfloat16Unit> unit) : unit_(unit) {}

  // The rows that a matrix of so many outputs must be given.
  int64_t padded_outputs(int64_t outputs) const;

  // Packs a stack of matrices where it stands, since a panel takes the same bytes as its rows did.
  Tensor pack(const Tensor& padded, int64_t outputs) const;

  // Likewise for a quantised stack, with its rows padded.
  Weight pack(const Weight& padded, int64_t outputs) const;

  // One of those matrices in panels of numbers, with the inputs in its own order.
  Tensor unpacked(const Weight& matrix) const;

  static int64_t inputs_of(const Weight& matrix);

  // Unpacks a matrix into [inputs, padded outputs].
  static void transpose(const Tensor& packed, const Tensor& into);

  void look_up(const Weight& matrix, std::span<const int32_t> rows, const Tensor& into) const;
  void multiply(const Tensor& x, const Weight& matrix, const Tensor& into) const;

 private:
  bool takes_pairs() const { return unit_ && unit_ != Bfloat16Unit::float32_products; }
  Packing unpacked_as() const { return takes_pairs() ? Packing::bfloat16_pairs : Packing::float32; }

  std::optional<Bfloat16Unit> unit_;
};

// As `make_simd_backend`, but with a unit that need not be the fastest.
std::unique_ptr<Backend> make_backend_with(Bfloat16Unit unit, BackendSetting setting);

}  // namespace patchsweep::model::simd
