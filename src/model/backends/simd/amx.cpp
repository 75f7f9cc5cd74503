// Products on Intel's Advanced Matrix Extensions, through the oneDNN kernels that libtorch holds.

#include <ATen/native/CPUBlas.h>

#include <algorithm>

#include "src/model/backends/simd/simd.h"

namespace patchsweep::model::simd {

namespace blas = at::native::cpublas;

bool has_amx() { return panel_width() == widest_panel && blas::could_pack(at::kBFloat16); }

// A panel of pairs is what oneDNN calls the VNNI layout. It counts in numbers, where we count in words.
void multiply_on_amx(const Product& product) {
  const int64_t width = panel_width();
  const int64_t steps = product.panels.steps;
  const auto* const x = reinterpret_cast<const at::BFloat16*>(product.x);
  const auto* const panels = static_cast<const at::BFloat16*>(product.panels.numbers);
  for (int64_t piece = 0; piece < pieces_of(steps); ++piece) {
    const int64_t first = piece_start(steps, piece);
    const int64_t end = piece_start(steps, piece + 1);
    for (int64_t output = 0; output < product.outputs; output += width) {
      const int64_t first_word = (product.first_output + output) * steps + first * width;
      const at::BFloat16* const numbers =
          product.packed == nullptr
              ? panels + 2 * first_word
              : static_cast<const at::BFloat16*>(unpacked_piece(piece_of(product, output, piece)));
      blas::brgemm(product.rows, std::min(width, product.outputs - output), 2 * (end - first),
                   2 * staged_stride, width, product.y_stride, /*add_C=*/piece > 0,
                   x + 2 * piece * product.piece_stride, numbers, product.y + output);
    }
  }
  blas::brgemm_release();
}

}  // namespace patchsweep::model::simd
