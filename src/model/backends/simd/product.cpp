#include <algorithm>
#include <vector>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/product.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::simd::HWY_NAMESPACE {

int64_t panel_width() { return width; }

void pack_panel(const float* rows, int64_t count, int64_t inputs, float* panel) {
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t row = 0; row < width; ++row) *panel++ = row < count ? rows[row * inputs + input] : 0;
  }
}

void multiply(const Product& product) {
  // So many inputs of a block of rows stay in the second-level cache while the panels pass by.
  constexpr int64_t most_steps = 640;
  const int64_t passes = (product.inputs + most_steps - 1) / most_steps;
  const int64_t tiles = (product.rows + tile_rows - 1) / tile_rows;
  const int64_t whole = product.outputs / width * width;
  std::vector<float> narrow(whole < product.outputs ? product.rows * width : 0);
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t first = product.inputs * pass / passes;
    for (int64_t output = 0; output < product.outputs; output += width) {
      const float* panel = product.panels + output * product.inputs + first * width;
      multiply_tiles({.a = product.x + first,
                      .a_row_stride = product.x_stride,
                      .a_step_stride = 1,
                      .b = panel,
                      .steps = product.inputs * (pass + 1) / passes - first,
                      .c = output < whole ? product.y + output : narrow.data(),
                      .c_stride = output < whole ? product.y_stride : width,
                      .adds = pass > 0,
                      .ahead = panel + product.inputs * width,
                      .ahead_stride = (width + tiles - 1) / tiles},
                     product.rows);
    }
  }
  for (int64_t row = 0; row < product.rows && !narrow.empty(); ++row)
    std::copy_n(&narrow[row * width], product.outputs - whole, product.y + row * product.y_stride + whole);
}

}  // namespace patchsweep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::simd {

HWY_EXPORT(panel_width);
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

HWY_EXPORT(pack_panel);
void pack_panel(const float* rows, int64_t count, int64_t inputs, float* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(rows, count, inputs, panel);
}

HWY_EXPORT(multiply);
void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace patchsweep::simd
#endif
