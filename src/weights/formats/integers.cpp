// AWQ, GPTQ and compressed-tensors all keep a matrix as integers, with a scale and a zero point for each
// group:
//
//   weight = (integer - zero point) * scale
//
// They pack the integers into int32 words, from the lowest bits up, but along different axes:
//
//   format               integers                         zero points                     scales
//   AWQ                  qweight [inputs, outputs*]       qzeros [groups, outputs*]       [groups, outputs]
//   GPTQ                 qweight [inputs*, outputs]       qzeros [groups, outputs*]       [groups, outputs]
//   compressed-tensors   weight_packed [outputs, inputs*] weight_zero_point [outputs*, groups] [outputs,
//   groups]
//
// A star marks the packed axis.

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/rounding.h"
#include "src/weights/computed_weights.h"
#include "src/weights/formats/codes.h"
#include "src/weights/formats/formats.h"

namespace patchsweep::weights {
namespace {

// A whole matrix, with an output in each row of its tensors.
struct IntegerMatrix {
  Tensor codes;   // uint8
  Tensor zeros;   // float32, and undefined if the middle integer is zero
  Tensor scales;  // float32
};

// Where the checkpoint keeps one matrix, and the sizes that follow from that.
struct Parts {
  const StoredTensor* codes = nullptr;
  const StoredTensor* zeros = nullptr;  // may be null
  const StoredTensor* scales = nullptr;
  const StoredTensor* group_list = nullptr;  // may be null
  int bits = 0;
  int64_t groups = 0;
};

int64_t words_for(int64_t codes, int bits) { return parts_of(codes * bits, 32); }

bool is_matrix(const StoredTensor& tensor, std::string_view type, int64_t rows, int64_t columns) {
  return tensor.type == type && tensor.shape == std::vector{rows, columns} && !tensor.is_column_major &&
         tensor.bytes == rows * columns * (type == "I8" ? 1 : 4);
}

Tensor read_words(const StoredTensor& stored) {
  return at::tensor(read_byte_range(stored, {0, stored.bytes})).view(at::kInt).view(stored.shape);
}

// From [rows, words] to uint8 [rows, count].
Tensor split_words(const Tensor& words, int bits, int64_t count) {
  const Tensor rows = words.contiguous();
  const auto* const bytes = static_cast<const uint8_t*>(rows.const_data_ptr());
  const size_t row_bytes = 4 * rows.size(1);
  Tensor codes = at::empty({rows.size(0), count}, at::kByte);
  auto* const into = codes.mutable_data_ptr<uint8_t>();
  for (int64_t row = 0; row < rows.size(0); ++row)
    std::copy_n(split_codes({bytes + row * row_bytes, row_bytes}, bits).begin(), count, into + row * count);
  return codes;
}

class IntegerWeights : public QuantizedWeights {
 protected:
  IntegerWeights(const SharedCheckpoint& checkpoint, const SharedStore& rest)
      : QuantizedWeights(rest), checkpoint_(checkpoint) {}

  // The tensor that stands beside the matrix under this name, or null.
  const StoredTensor* part_of(const arch::StoredBlock& block, const char* name) const {
    return block.shape.size() == 2 && checkpoint_->stored_name(name_beside(block, name))
               ? &needed_part(block, name)
               : nullptr;
  }

  const StoredTensor& needed_part(const arch::StoredBlock& block, const char* name) const {
    return checkpoint_->find(name_beside(block, name));
  }

  void require_fit(bool fits, const arch::StoredBlock& block, const Parts& parts) const {
    if (fits) return;
    throw InputError(
        "{}: the quantised parts of {}, whose integers have shape {} and scales {}, do not fit each other or "
        "the "
        "shape {} of config.json; get a whole copy of the model",
        parts.codes->file.string(), block.name, parts.codes->shape, parts.scales->shape, block.shape);
  }

  // The width of a code follows from the shapes, since a checkpoint may mix several.
  static int bits_in(const StoredTensor& codes, size_t axis, int64_t count) {
    for (const int bits : {4, 8, 2, 3, 5, 6, 7}) {
      if (codes.shape.size() == 2 && codes.shape[axis] == words_for(count, bits)) return bits;
    }
    return 0;
  }

 private:
  // Throws unless the parts fit the block.
  virtual Parts find_parts(const arch::StoredBlock& block) const = 0;
  virtual IntegerMatrix read_whole(const arch::StoredBlock& block, const Parts& parts) const = 0;

  static std::string name_beside(const arch::StoredBlock& block, const char* name) {
    return block.name.substr(0, block.name.rfind('.') + 1) + name;
  }

  arch::Quantization describe(const arch::StoredBlock& block) const override {
    const Parts parts = find_parts(block);
    const int64_t inputs = block.all_inputs();
    arch::Quantization own{{.coding = parts.bits <= 4 ? arch::Coding::int4 : arch::Coding::int8,
                            .group_size = static_cast<int>(parts_of(inputs, parts.groups)),
                            .has_offsets = parts.zeros != nullptr,
                            .rounding = rounding_of(*parts.scales)}};
    if (parts.group_list != nullptr) own.groups = read_groups(block, parts);
    require_fit(!own.groups.empty() || inputs % parts.groups == 0, block, parts);
    return own;
  }

  // compressed-tensors fills a list that it does not use with -1.
  std::vector<int32_t> read_groups(const arch::StoredBlock& block, const Parts& parts) const {
    const StoredTensor& list = *parts.group_list;
    const int64_t inputs = block.all_inputs();
    require_fit(list.type == "I32" && list.shape == std::vector{inputs} && list.bytes == 4 * inputs, block,
                parts);
    const Tensor numbers = read_words(list);
    const std::span groups(numbers.const_data_ptr<int32_t>(), inputs);
    const auto [lowest, highest] = std::ranges::minmax(groups);
    if (lowest == -1 && highest == -1) return {};
    require_fit(lowest >= 0 && highest < parts.groups, block, parts);
    return {groups.begin(), groups.end()};
  }

  arch::QuantizedRows codes_of(const arch::StoredBlock& block, arch::Range outputs) const override {
    const Parts parts = find_parts(block);
    if (whole_name_ != block.name) whole_ = read_whole(block, parts);
    whole_name_ = block.name;
    const auto copy = [&]<class Number>(const Tensor& part, std::vector<Number>& into) {
      const Tensor numbers = part.contiguous();
      into.assign(numbers.const_data_ptr<Number>(), numbers.const_data_ptr<Number>() + numbers.numel());
    };
    const auto wanted = [&](const Tensor& all) { return all.narrow(0, outputs.begin, outputs.size); };
    arch::QuantizedRows rows({}, 0, block.all_inputs(), parts.groups);
    // A narrower integer is moved up, so that its middle is that of four or eight bits.
    const int shift = whole_.zeros.defined() ? 0 : (parts.bits <= 4 ? 8 : 128) - (1 << (parts.bits - 1));
    copy(wanted(whole_.codes) + shift, rows.codes);
    copy(wanted(whole_.scales), rows.scales);
    if (whole_.zeros.defined()) copy(-wanted(whole_.zeros) * wanted(whole_.scales), rows.offsets);
    return rows;
  }

  SharedCheckpoint checkpoint_;
  mutable std::string whole_name_;
  mutable IntegerMatrix whole_;  // the one that was read last
};

class AwqWeights final : public IntegerWeights {
 public:
  explicit AwqWeights(const SharedCheckpoint& checkpoint) : IntegerWeights(checkpoint, checkpoint) {}

 private:
  bool computes(const arch::StoredBlock& block) const override {
    return part_of(block, "qweight") != nullptr;
  }

  Parts find_parts(const arch::StoredBlock& block) const override {
    Parts parts{&needed_part(block, "qweight"), &needed_part(block, "qzeros"), &needed_part(block, "scales"),
                nullptr, 4};
    const int64_t outputs = block.all_outputs();
    parts.groups = parts.scales->shape.empty() ? 0 : parts.scales->shape[0];
    require_fit(outputs % 8 == 0 && parts.groups > 0 &&
                    parts.scales->shape == std::vector{parts.groups, outputs} &&
                    is_matrix(*parts.codes, "I32", block.all_inputs(), outputs / 8) &&
                    is_matrix(*parts.zeros, "I32", parts.groups, outputs / 8),
                block, parts);
    return parts;
  }

  // From [rows, outputs / 8] to [outputs, rows]. A word holds its even outputs first, and then its odd ones.
  static Tensor by_output(const StoredTensor& stored) {
    const Tensor words = read_words(stored).t();
    const Tensor codes = split_words(words, 4, 8 * words.size(1));
    return codes.view({words.size(0), -1, 2, 4}).permute({0, 3, 2, 1}).reshape({8 * words.size(0), -1});
  }

  IntegerMatrix read_whole(const arch::StoredBlock&, const Parts& parts) const override {
    return {by_output(*parts.codes), by_output(*parts.zeros).to(at::kFloat), read_tensor(*parts.scales).t()};
  }
};

class GptqWeights final : public IntegerWeights {
 public:
  GptqWeights(const SharedCheckpoint& checkpoint, bool lowers_zeros)
      : IntegerWeights(checkpoint, checkpoint), lowers_zeros_(lowers_zeros) {}

 private:
  bool computes(const arch::StoredBlock& block) const override {
    return part_of(block, "qweight") != nullptr;
  }

  Parts find_parts(const arch::StoredBlock& block) const override {
    Parts parts{&needed_part(block, "qweight"), &needed_part(block, "qzeros"), &needed_part(block, "scales"),
                part_of(block, "g_idx")};
    const int64_t outputs = block.all_outputs();
    parts.bits = bits_in(*parts.codes, 0, block.all_inputs());
    parts.groups = parts.scales->shape.empty() ? 0 : parts.scales->shape[0];
    require_fit(parts.bits > 0 && parts.groups > 0 &&
                    parts.scales->shape == std::vector{parts.groups, outputs} &&
                    is_matrix(*parts.codes, "I32", parts.codes->shape[0], outputs) &&
                    is_matrix(*parts.zeros, "I32", parts.groups, words_for(outputs, parts.bits)),
                block, parts);
    return parts;
  }

  IntegerMatrix read_whole(const arch::StoredBlock& block, const Parts& parts) const override {
    const Tensor stored_zeros =
        split_words(read_words(*parts.zeros), parts.bits, block.all_outputs()).to(at::kInt);
    const Tensor zeros = (stored_zeros + (lowers_zeros_ ? 1 : 0)) % (1 << parts.bits);
    return {split_words(read_words(*parts.codes).t(), parts.bits, block.all_inputs()),
            zeros.t().to(at::kFloat), read_tensor(*parts.scales).t()};
  }

  bool lowers_zeros_;
};

// Its packed integers are stored with half of their range added. Those of eight bits may also be plain int8,
// under the matrix's own name.
class CompressedWeights final : public IntegerWeights {
 public:
  CompressedWeights(const SharedCheckpoint& checkpoint, const SharedStore& rest)
      : IntegerWeights(checkpoint, rest) {}

 private:
  bool computes(const arch::StoredBlock& block) const override {
    const StoredTensor* const plain = part_of(block, "weight");
    return part_of(block, "weight_packed") != nullptr || (plain != nullptr && plain->type == "I8");
  }

  Parts find_parts(const arch::StoredBlock& block) const override {
    const bool is_packed = part_of(block, "weight_packed") != nullptr;
    Parts parts{&needed_part(block, is_packed ? "weight_packed" : "weight"),
                part_of(block, "weight_zero_point"), &needed_part(block, "weight_scale"),
                part_of(block, "weight_g_idx")};
    const int64_t outputs = block.all_outputs();
    const std::vector<int64_t>& shape = parts.scales->shape;
    const bool has_one_scale = shape.empty() || shape == std::vector<int64_t>{1};
    parts.bits = is_packed ? bits_in(*parts.codes, 1, block.all_inputs()) : 8;
    parts.groups = has_one_scale ? 1 : shape.back();
    require_fit(
        parts.bits > 0 && parts.groups > 0 && (has_one_scale || shape == std::vector{outputs, parts.groups}),
        block, parts);
    require_fit(is_packed ? is_matrix(*parts.codes, "I32", outputs, parts.codes->shape[1])
                          : is_matrix(*parts.codes, "I8", outputs, block.all_inputs()),
                block, parts);
    require_fit(parts.zeros == nullptr || is_matrix(*parts.zeros, "I8", outputs, parts.groups) ||
                    is_matrix(*parts.zeros, "I32", words_for(outputs, parts.bits), parts.groups),
                block, parts);
    return parts;
  }

  static Tensor read_int8(const StoredTensor& stored, int bits) {
    return at::tensor(read_byte_range(stored, {0, stored.bytes})).view(stored.shape) + (1 << (bits - 1));
  }

  IntegerMatrix read_whole(const arch::StoredBlock& block, const Parts& parts) const override {
    const int64_t outputs = block.all_outputs();
    IntegerMatrix whole{.codes = parts.codes->type == "I8"
                                     ? read_int8(*parts.codes, 8)
                                     : split_words(read_words(*parts.codes), parts.bits, block.all_inputs()),
                        .scales = read_tensor(*parts.scales).expand({outputs, parts.groups})};
    if (parts.zeros == nullptr) return whole;
    const Tensor zeros = parts.zeros->type == "I8"
                             ? read_int8(*parts.zeros, parts.bits)
                             : split_words(read_words(*parts.zeros).t(), parts.bits, outputs).t();
    whole.zeros = zeros.to(at::kFloat);
    return whole;
  }
};

}  // namespace

SharedStore with_awq(const SharedCheckpoint& checkpoint) { return std::make_shared<AwqWeights>(checkpoint); }

SharedStore with_gptq(const SharedCheckpoint& checkpoint, bool lowers_zeros) {
  return std::make_shared<GptqWeights>(checkpoint, lowers_zeros);
}

SharedStore with_compressed_integers(const SharedCheckpoint& checkpoint, const SharedStore& rest) {
  return std::make_shared<CompressedWeights>(checkpoint, rest);
}

}  // namespace patchsweep::weights
