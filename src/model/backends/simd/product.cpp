#include <algorithm>
#include <bit>
#include <vector>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/product.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::simd::HWY_NAMESPACE {

namespace {

// So many inputs of a block of rows stay in the second-level cache while the panels pass by.
constexpr int64_t most_steps = 640;

// Where an output of a panel stands among the numbers of one input.
template <class Number>
constexpr int64_t place_of(int64_t output) {
  return std::is_same_v<Number, float> ? output : output % lanes * 2 + output / lanes;
}

template <class Number>
void pack(const Number* rows, int64_t count, int64_t inputs, Number* panel) {
  constexpr int64_t inputs_at_once = 64;  // whose part of the panel stays in the first-level cache
  if (count < width) std::fill_n(panel, inputs * width, Number());
  for (int64_t first = 0; first < inputs; first += inputs_at_once) {
    const int64_t end = std::min(inputs, first + inputs_at_once);
    for (int64_t row = 0; row < count; ++row) {
      Number* const column = panel + place_of<Number>(row);
      for (int64_t input = first; input < end; ++input) column[input * width] = rows[row * inputs + input];
    }
  }
}

template <class Number>
void multiply_panels(const Product& product) {
  const int64_t inputs = product.panels.inputs;
  const Number* const panels =
      static_cast<const Number*>(product.panels.numbers) + product.first_output * inputs;
  const int64_t passes = (inputs + most_steps - 1) / most_steps;
  const int64_t tiles = (product.rows + tile_rows - 1) / tile_rows;
  const int64_t whole = product.outputs / width * width;
  std::vector<float> narrow(whole < product.outputs ? product.rows * width : 0);
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t first = inputs * pass / passes;
    for (int64_t output = 0; output < product.outputs; output += width) {
      const Number* const panel = panels + output * inputs + first * width;
      multiply_tiles(Tile<Number>{.a = product.x + first,
                                  .a_row_stride = product.x_stride,
                                  .a_step_stride = 1,
                                  .b = panel,
                                  .steps = inputs * (pass + 1) / passes - first,
                                  .c = output < whole ? product.y + output : narrow.data(),
                                  .c_stride = output < whole ? product.y_stride : width,
                                  .adds = pass > 0,
                                  .ahead = panel + inputs * width,
                                  .ahead_stride = (width + tiles - 1) / tiles},
                     product.rows);
    }
  }
  for (int64_t row = 0; row < product.rows && !narrow.empty(); ++row)
    std::copy_n(&narrow[row * width], product.outputs - whole, product.y + row * product.y_stride + whole);
}

}  // namespace

int64_t panel_width() { return width; }

void pack_panel(const void* rows, int64_t count, int64_t inputs, bool is_bfloat16, void* panel) {
  if (is_bfloat16)
    return pack(static_cast<const uint16_t*>(rows), count, inputs, static_cast<uint16_t*>(panel));
  pack(static_cast<const float*>(rows), count, inputs, static_cast<float*>(panel));
}

void unpack_row(const Panels& panels, int64_t row, float* into) {
  const int64_t panel_start = row / width * width * panels.inputs;
  if (panels.is_bfloat16) {
    const auto* const column =
        static_cast<const uint16_t*>(panels.numbers) + panel_start + place_of<uint16_t>(row % width);
    for (int64_t i = 0; i < panels.inputs; ++i)
      into[i] = std::bit_cast<float>(uint32_t{column[i * width]} << 16U);
  } else {
    const auto* const column = static_cast<const float*>(panels.numbers) + panel_start + row % width;
    for (int64_t i = 0; i < panels.inputs; ++i) into[i] = column[i * width];
  }
}

void multiply(const Product& product) {
  if (product.panels.is_bfloat16) return multiply_panels<uint16_t>(product);
  multiply_panels<float>(product);
}

}  // namespace patchsweep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::simd {

void avoid_avx512() { hwy::DisableTargets(HWY_AVX3); }

HWY_EXPORT(panel_width);
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

HWY_EXPORT(pack_panel);
void pack_panel(const void* rows, int64_t count, int64_t inputs, bool is_bfloat16, void* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(rows, count, inputs, is_bfloat16, panel);
}

HWY_EXPORT(unpack_row);
void unpack_row(const Panels& panels, int64_t row, float* into) {
  HWY_DYNAMIC_DISPATCH(unpack_row)(panels, row, into);
}

HWY_EXPORT(multiply);
void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace patchsweep::simd
#endif
