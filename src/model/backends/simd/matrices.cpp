#include "src/model/backends/simd/matrices.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "src/model/backends/simd/float_rows.h"
#include "src/model/backends/simd/parallel.h"

namespace patchsweep::model::simd {

namespace {

// A packed tensor is [panels, steps, panel_width, the inputs of a step].
Panels panels_of(const Tensor& packed) {
  const Packing packing = packed.element_size() == sizeof(float) ? Packing::float32
                          : packed.size(3) == 1                  ? Packing::bfloat16
                                                                 : Packing::bfloat16_pairs;
  return {packed.const_data_ptr(), packed.size(1), packing};
}

// [rows, inputs] as a product with those panels wants it.
Tensor stage(const Tensor& x, const Panels& panels, bool rounds) {
  const int64_t rows = x.size(0);
  Tensor staged = at::empty({pieces_of(panels.steps) * rows, staged_stride}, at::kFloat);
  const Rows from(x);
  const Rows to(staged);
  in_parallel(rows, rows_at_once(x.size(1)), [&](int64_t row) {
    for (int64_t piece = 0; piece < pieces_of(panels.steps); ++piece) {
      const int64_t first = piece_start(panels.steps, piece);
      const int64_t count = piece_start(panels.steps, piece + 1) - first;
      float* const into = to[piece * rows + row];
      if (panels.packing == Packing::bfloat16_pairs) {
        round_to_pairs(from[row] + 2 * first, 2 * count, into);
      } else if (rounds) {
        round_to_bfloat16(from[row] + first, count, into);
      } else {
        std::copy_n(from[row] + first, count, into);
      }
    }
  });
  return staged;
}

PackedPanels packed_panels_of(const Weight& matrix) {
  return {.format = matrix.format.value(),
          .words = static_cast<const uint32_t*>(matrix.values.const_data_ptr()),
          .scales = matrix.scales.const_data_ptr(),
          .offsets = numbers_of(matrix.offsets),
          .inputs = Matrices::inputs_of(matrix),
          .width = panel_width()};
}

// Writes the panel that starts with this output.
void unpack_panel(const PackedPanels& matrix, int64_t output, Packing packing, void* into) {
  unpack_piece({matrix, packing, {output, 0}, matrix.inputs, {output, 0}}, into);
}

// From [matrices, padded outputs, groups] to [matrices, panels, groups, panel_width], where they stand.
Tensor in_panels(const Tensor& factors) {
  if (!factors.defined()) return factors;
  Tensor packed = factors.view({factors.size(0), -1, factors.size(2), panel_width()});
  for (int64_t matrix = 0; matrix < factors.size(0); ++matrix)
    packed[matrix].copy_(factors[matrix].view({-1, panel_width(), factors.size(2)}).transpose(1, 2).clone());
  return packed;
}

}  // namespace

Bfloat16Unit fastest_bfloat16_unit() {
  if (has_pair_products()) return Bfloat16Unit::pair_products;
  return has_amx() ? Bfloat16Unit::amx : Bfloat16Unit::float32_products;
}

int64_t Matrices::padded_outputs(int64_t outputs) const { return round_up(outputs, panel_width()); }

Tensor Matrices::pack(const Tensor& padded, int64_t outputs) const {
  const int64_t width = panel_width();
  const int64_t inputs = padded.size(2);
  const int64_t step = takes_pairs() && padded.scalar_type() == at::kBFloat16 && inputs % 2 == 0 ? 2 : 1;
  Tensor packed = padded.view({padded.size(0), -1, inputs / step, width, step});
  const Panels panels = panels_of(packed[0]);
  const int64_t panels_in_matrix = packed.size(1);
  const int64_t row_bytes = inputs * packed.element_size();
  auto* const bytes = static_cast<char*>(packed.data_ptr());
  in_parallel(packed.size(0) * panels_in_matrix, 8, [&](int64_t index) {
    char* const panel = bytes + index * width * row_bytes;
    const int64_t count = std::min(width, outputs - index % panels_in_matrix * width);
    const std::vector<char> rows(panel, panel + count * row_bytes);
    pack_panel(rows.data(), count, panels.steps, panels.packing, panel);
  });
  return packed;
}

Weight Matrices::pack(const Weight& padded, int64_t outputs) const {
  if (padded.format.value().coding == arch::Coding::mxfp4) {
    auto* const codes = static_cast<uint32_t*>(padded.values.data_ptr());
    const int64_t length = padded.values.size(2);
    in_parallel(padded.values.numel() / length, rows_at_once(length),
                [&](int64_t row) { part_codes(codes + row * length, length); });
  }
  return {.values = pack(padded.values, outputs),
          .outputs = outputs,
          .format = padded.format,
          .scales = in_panels(padded.scales),
          .offsets = in_panels(padded.offsets)};
}

int64_t Matrices::inputs_of(const Weight& matrix) {
  return matrix.values.size(1) *
         (matrix.format ? codes_per_word(matrix.format->coding) : matrix.values.size(3));
}

Tensor Matrices::unpacked(const Weight& matrix) const {
  const PackedPanels panels = packed_panels_of(matrix);
  const int64_t step = takes_pairs() ? 2 : 1;
  Tensor wide = at::empty({matrix.values.size(0), panels.inputs / step, panels.width, step},
                          takes_pairs() ? at::kBFloat16 : at::kFloat);
  auto* const bytes = static_cast<char*>(wide.mutable_data_ptr());
  const int64_t panel_bytes = wide.stride(0) * wide.element_size();
  in_parallel(wide.size(0), 8, [&](int64_t index) {
    unpack_panel(panels, index * panels.width, unpacked_as(), bytes + index * panel_bytes);
  });
  return wide;
}

void Matrices::transpose(const Tensor& packed, const Tensor& into) {
  // Where outputs i and i + panel_width / 2 share a word, the word's two halves are parted too.
  const bool shares_words = panels_of(packed).packing == Packing::bfloat16;
  const Tensor by_input = shares_words
                              ? packed.view({packed.size(0), packed.size(1), -1, 2}).permute({1, 0, 3, 2})
                              : packed.permute({1, 3, 0, 2});
  into.view(by_input.sizes()).copy_(by_input);
}

void Matrices::look_up(const Weight& matrix, std::span<const int32_t> rows, const Tensor& into) const {
  const int64_t inputs = into.size(1);
  const int64_t width = panel_width();
  const Rows outputs(into);
  in_parallel(std::ssize(rows), 8, [&](int64_t i) {
    if (rows[i] == no_row) {
      std::fill_n(outputs[i], inputs, 0.0F);
    } else if (matrix.format) {
      thread_local std::vector<float> panel;
      panel.resize(inputs * width);
      unpack_panel(packed_panels_of(matrix), rows[i] / width * width, Packing::float32, panel.data());
      unpack_row({panel.data(), inputs, Packing::float32}, rows[i] % width, outputs[i]);
    } else {
      unpack_row(panels_of(matrix.values), rows[i], outputs[i]);
    }
  });
}

void Matrices::multiply(const Tensor& x, const Weight& matrix, const Tensor& into) const {
  constexpr int64_t tile_rows = 12;
  constexpr int64_t most_rows = 12 * tile_rows;
  const int64_t width = panel_width();
  const std::optional<PackedPanels> packed =
      matrix.format ? std::optional(packed_panels_of(matrix)) : std::nullopt;
  const Panels panels = packed ? Panels{nullptr, packed->inputs / (takes_pairs() ? 2 : 1), unpacked_as()}
                               : panels_of(matrix.values);
  const int64_t rows = x.size(0);
  const int64_t outputs = into.size(1);
  const Tensor staged = stage(matrix.in_own_order(x), panels, unit_.has_value());
  const float* const from = numbers_of(staged);
  const Rows to(into);
  const bool is_for_amx = unit_ == Bfloat16Unit::amx && panels.packing == Packing::bfloat16_pairs;
  const auto kernel = is_for_amx ? multiply_on_amx : simd::multiply;

  // A task is a block of rows times a strip of outputs. There are several for each thread, so that none
  // waits.
  const int64_t block_rows = parts_of(parts_of(rows, parts_of(rows, most_rows)), tile_rows) * tile_rows;
  const int64_t blocks = parts_of(rows, block_rows);
  const int64_t strip = parts_of(outputs, parts_of(24 * at::get_num_threads(), blocks) * width) * width;
  const int64_t strips = parts_of(outputs, strip);
  in_parallel(blocks * strips, parts_of(1 << 17, block_rows * strip * panels.steps), [&](int64_t task) {
    const int64_t row = task / strips * block_rows;
    const int64_t output = task % strips * strip;
    kernel({.x = from + row * staged_stride,
            .piece_stride = rows * staged_stride,
            .rows = std::min(block_rows, rows - row),
            .panels = panels,
            .first_output = output,
            .outputs = std::min(strip, outputs - output),
            .y = to[row] + output,
            .y_stride = outputs,
            .packed = packed ? &*packed : nullptr});
  });
}

}  // namespace patchsweep::model::simd
