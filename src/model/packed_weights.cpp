#include "src/model/packed_weights.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace patchsweep::model {
namespace {

// Turns the rows that a file gives into those of the format in memory.
class Repacker {
 public:
  Repacker(const arch::PackedFormat& format, const arch::InputOrder& order, arch::Range inputs)
      : format_(format), order_(order), is_plain_(order.is_plain()), inputs_(inputs) {}

  // `into` holds as many rows, on any device.
  void write(const arch::Quantization& stored, const arch::QuantizedRows& rows, const Weight& into) const {
    const Tensor words = at::empty(into.values.sizes(), at::kInt);
    write_codes(stored.format, rows, static_cast<uint8_t*>(words.mutable_data_ptr()));
    into.values.copy_(words);

    const Tensor scales = at::empty(into.scales.sizes(), at::kFloat);
    const Tensor offsets = at::empty(into.scales.sizes(), at::kFloat);
    write_factors(stored, rows, scales.mutable_data_ptr<float>(), offsets.mutable_data_ptr<float>());
    constexpr int fraction_bits = 23;
    const bool keeps_exponents = format_.coding == arch::Coding::mxfp4;
    into.scales.copy_(keeps_exponents ? scales.view(at::kInt).bitwise_right_shift(fraction_bits) : scales);
    if (format_.has_offsets) into.offsets.copy_(offsets);
  }

 private:
  void write_codes(const arch::PackedFormat& stored, const arch::QuantizedRows& rows, uint8_t* bytes) const {
    const size_t length = order_.inputs.size();
    // Without offsets, a wider integer has another middle.
    const int shift = format_.has_offsets ? 0 : format_.middle() - stored.middle();
    std::vector<uint8_t> ordered(length);
    for (int64_t row = 0; row < rows.rows(); ++row) {
      const uint8_t* codes = &rows.codes[row * rows.inputs + inputs_.begin];
      if (!is_plain_) {
        for (size_t i = 0; i < length; ++i) ordered[i] = codes[std::max(0, order_.inputs[i])];
        codes = ordered.data();
      }
      if (bits_of(format_.coding) == 8) {
        for (size_t i = 0; i < length; ++i) bytes[i] = static_cast<uint8_t>(codes[i] + shift);
      } else {
        for (size_t i = 0; i < length / 2; ++i)
          bytes[i] = static_cast<uint8_t>(codes[2 * i] | codes[2 * i + 1] << 4U);
      }
      bytes += length * bits_of(format_.coding) / 8;
    }
  }

  void write_factors(const arch::Quantization& stored, const arch::QuantizedRows& rows, float* scales,
                     float* offsets) const {
    std::vector<int64_t> groups;
    for (size_t first = 0; first < order_.inputs.size(); first += order_.group_size)
      groups.push_back(stored.group_of(inputs_.begin + order_.inputs[first]));
    const auto middle = static_cast<float>(stored.format.middle());
    for (int64_t row = 0; row < rows.rows(); ++row) {
      for (const int64_t group : groups) {
        const int64_t place = row * rows.groups + group;
        *scales++ = rows.scales[place];
        *offsets++ = stored.format.has_offsets ? rows.offsets[place] : -middle * rows.scales[place];
      }
    }
  }

  const arch::PackedFormat& format_;
  const arch::InputOrder& order_;
  bool is_plain_;
  arch::Range inputs_;
};

Weight rows_of(const Weight& matrix, int64_t first, int64_t count) {
  const auto part = [&](const Tensor& all) { return all.defined() ? all.narrow(0, first, count) : all; };
  return {.values = part(matrix.values), .scales = part(matrix.scales), .offsets = part(matrix.offsets)};
}

void fill_stack(const Weight& stack, const arch::WeightSource& source, const arch::WeightStore& store,
                const Repacker& repacker) {
  // Pieces of this size stay in a CPU's cache.
  constexpr int64_t codes_per_read = 1 << 19;
  int64_t filled = 0;
  for (const arch::StoredBlock& block : source) {
    const arch::Quantization stored = store.quantization_of(block).value();
    const Weight matrix = stack.of_expert(filled / stack.outputs);
    const arch::Range outputs = block.outputs();
    const int64_t step = std::max<int64_t>(1, codes_per_read / block.all_inputs());
    for (int64_t row = 0; row < outputs.size; row += step) {
      const int64_t count = std::min(step, outputs.size - row);
      repacker.write(stored, store.read_codes(block, {outputs.begin + row, count}),
                     rows_of(matrix, filled % stack.outputs + row, count));
    }
    filled += outputs.size;
  }
}

void set_order(Weight& weight, const arch::InputOrder& order, int32_t inputs, const Backend& backend) {
  std::vector<int32_t> sources = order.inputs;
  std::vector<int32_t> places(inputs);
  for (int32_t place = 0; place < std::ssize(sources); ++place) {
    if (sources[place] != arch::InputOrder::padding) places[sources[place]] = place;
  }
  std::ranges::replace(sources, arch::InputOrder::padding, inputs);
  weight.input_order = backend.upload(sources);
  weight.input_places = backend.upload(places);
}

}  // namespace

std::optional<Weight> load_packed(const arch::WeightSource& source, const arch::WeightStore& store,
                                  Dtype dtype, const Backend& backend) {
  std::vector<arch::Quantization> distinct;
  std::vector<arch::PackedFormat> formats;
  int64_t outputs = 0;
  for (const arch::StoredBlock& block : source) {
    const std::optional<arch::Quantization> stored = store.quantization_of(block);
    if (!stored) return std::nullopt;
    if (std::ranges::count(distinct, *stored) == 0) distinct.push_back(*stored);
    formats.push_back(stored->format);
    outputs += block.outputs().size;
  }
  const arch::StoredBlock& first = source.front();
  std::optional<arch::PackedFormat> format = arch::common_format(formats);
  const std::optional<arch::InputOrder> order = arch::order_inputs(distinct, first.inputs());
  // An embedding's rows are looked up, so they keep their order.
  if (!format || !order || (!first.is_projection && !order->is_plain())) return std::nullopt;
  format->group_size = order->group_size;
  if (dtype == Dtype::bfloat16) format->rounding = arch::Rounding::bfloat16;

  const int64_t count = source.back().expert.value_or(0) + 1;
  const Repacker repacker(*format, *order, first.inputs());
  Weight stack =
      backend.make_packed({count, outputs / count, std::ssize(order->inputs)}, *format,
                          [&](const Weight& empty) { fill_stack(empty, source, store, repacker); });
  if (!order->is_plain()) set_order(stack, *order, static_cast<int32_t>(first.inputs().size), backend);
  return first.expert ? stack : stack.of_expert(0);
}

}  // namespace patchsweep::model
