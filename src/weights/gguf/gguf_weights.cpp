#include "src/weights/gguf/gguf_weights.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/tensor.h>
#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "src/base/strings.h"
#include "src/weights/computed_weights.h"
#include "src/weights/gguf/blocks.h"
#include "src/weights/gguf/tensor_map.h"

namespace patchsweep::weights {
namespace {

// Of a row. A vector has a row for each number.
int64_t row_length_of(const arch::StoredBlock& block) {
  return block.shape.size() == 1 ? 1 : block.shape.size() == 2 ? block.all_inputs() : block.shape.back();
}

// Ollama keeps a model's parts for images and sound in the same file.
bool may_go_unused(const std::string& name, const arch::Architecture& model) {
  const std::vector<std::string_view> parts = split(name, '.');
  if (parts[0] == "rope_freqs" || parts[0] == "v" || parts[0] == "mm" || parts[0] == "a") return true;
  const int64_t layer = parts[0] == "blk" && parts.size() > 2 ? parse_integer(parts[1]).value_or(-1) : -1;
  if (layer < 0) return false;
  const bool makes_keys = parts[2] == "attn_k" || parts[2] == "attn_v" || parts[2] == "attn_k_norm";
  return layer >= model.layers || (makes_keys && model.layer_specs[layer].keys_from);
}

class GgufWeights final : public arch::WeightStore {
 public:
  GgufWeights(std::shared_ptr<const io::Gguf> file, arch::Architecture model)
      : file_(std::move(file)), model_(std::move(model)) {
    for (const fs::path& path : file_->files) open_files_.try_emplace(path, path, O_RDONLY);
    std::set<std::string> used;
    for (const arch::StoredBlock& block :
         arch::all_blocks(arch::weight_layout(model_, arch::shard_of(model_, 0, 1)))) {
      const GgufPlace place = checked_place(block);
      used.insert(place.names.begin(), place.names.end());
    }
    for (const auto& [name, tensor] : file_->tensors) {
      if (!used.contains(name) && !may_go_unused(name, model_))
        throw InputError(
            "{}: it holds {}, which no model of its family that we know has; serve it, and use a chat API",
            tensor.file.string(), name);
    }
  }

  arch::StoredType check(const arch::StoredBlock& block) const override {
    const GgufPlace place = checked_place(block);
    return place.change == GgufPlace::Change::none ? type_of(place).plain : arch::StoredType::float32;
  }

  void read(const arch::StoredBlock& block, char* into) const override {
    const bool is_vector = block.shape.size() == 1;
    const Tensor rows = numbers_of(block, is_vector ? block.columns : block.outputs());
    const Tensor wanted = is_vector ? rows.t() : rows.narrow(1, block.inputs().begin, block.inputs().size);
    at::from_blob(into, {block.rows.size, block.columns.size}, torch_type_of(check(block)))
        .copy_(block.transposed ? wanted.t() : wanted);
  }

  std::optional<arch::Quantization> quantization_of(const arch::StoredBlock& block) const override {
    const GgufPlace place = checked_place(block);
    const std::optional<arch::PackedFormat>& format = type_of(place).format;
    if (!format) return std::nullopt;
    arch::Quantization own{*format};
    for (const int64_t column : place.column_order)
      own.groups.push_back(static_cast<int32_t>(column / format->group_size));
    return own;
  }

  arch::QuantizedRows read_codes(const arch::StoredBlock& block, arch::Range outputs) const override {
    const GgufPlace place = checked_place(block);
    const GgmlType& type = type_of(place);
    const arch::PackedFormat& format = type.format.value();
    const int64_t inputs = row_length_of(block);
    const std::vector<uint8_t> bytes = bytes_of_rows(place, inputs, outputs);
    arch::QuantizedRows rows(format, outputs.size, inputs, inputs / format.group_size);
    for (int64_t index = 0; index < std::ssize(bytes) / type.block_bytes; ++index) {
      const int64_t group = index * type.block_size / format.group_size;
      type.split(&bytes[index * type.block_bytes], {&rows.codes[index * type.block_size], &rows.scales[group],
                                                    format.has_offsets ? &rows.offsets[group] : nullptr});
    }
    for (int64_t row = 0; row < outputs.size && !place.column_order.empty(); ++row) {
      uint8_t* const codes = &rows.codes[row * inputs];
      const std::vector<uint8_t> stored(codes, codes + inputs);
      for (int64_t input = 0; input < inputs; ++input) codes[input] = stored[place.column_order[input]];
    }
    return rows;
  }

 private:
  const GgmlType& type_of(const GgufPlace& place) const {
    return ggml_type(file_->tensors.at(place.names[0]).type);
  }

  GgufPlace checked_place(const arch::StoredBlock& block) const {
    const GgufPlace place = place_in(*file_, model_, block);
    const int64_t inputs = row_length_of(block);
    const int64_t numbers = (block.expert ? model_.expert_count() : 1) * place.rows * inputs;
    for (const std::string& name : place.names) {
      const auto found = file_->tensors.find(name);
      if (found == file_->tensors.end())
        throw InputError("{}: it lacks {}, which its family calls for; get a whole copy of the model",
                         file_->files[0].string(), name);
      const io::GgufTensor& tensor = found->second;
      at_place(fmt::format("{}: {}", tensor.file.string(), name), [&] {
        const GgmlType& type = ggml_type(tensor.type);
        const bool has_rows = inputs == 1 || tensor.shape.back() == inputs;
        if (tensor.numbers() != numbers || !has_rows || inputs % type.block_size != 0 ||
            &type != &type_of(place))
          throw InputError(
              "its shape {} in {} does not fit the file's settings; get a whole copy of the model",
              tensor.shape, type.name);
        if (tensor.offset + numbers / type.block_size * type.block_bytes > open_files_.at(tensor.file).size())
          throw InputError("the file is truncated; download or copy it again");
      });
    }
    return place;
  }

  // Rows that are neighbours in the file are read together.
  std::vector<uint8_t> bytes_of_rows(const GgufPlace& place, int64_t inputs, arch::Range outputs) const {
    const int64_t row_bytes = inputs / type_of(place).block_size * type_of(place).block_bytes;
    std::vector<uint8_t> bytes(outputs.size * row_bytes);
    for (int64_t done = 0, count = 0; done < outputs.size; done += count) {
      const auto [which, row] = place.row_of(outputs.begin + done);
      count = 1;
      while (done + count < outputs.size &&
             place.row_of(outputs.begin + done + count) == std::pair(which, row + count))
        ++count;
      const io::GgufTensor& tensor = file_->tensors.at(place.names[which]);
      open_files_.at(tensor.file)
          .read_at(tensor.offset + row * row_bytes, reinterpret_cast<char*>(&bytes[done * row_bytes]),
                   count * row_bytes);
    }
    return bytes;
  }

  // [outputs, all inputs]
  Tensor numbers_of(const arch::StoredBlock& block, arch::Range outputs) const {
    if (const auto quantization = quantization_of(block))
      return at::tensor(arch::dequantized(*quantization, read_codes(block, outputs)))
          .view({outputs.size, -1});
    const GgufPlace place = checked_place(block);
    Tensor rows = at::tensor(bytes_of_rows(place, row_length_of(block), outputs))
                      .view(torch_type_of(type_of(place).plain))
                      .view({outputs.size, -1});
    if (!place.column_order.empty()) rows = rows.index_select(1, at::tensor(place.column_order));
    if (place.change == GgufPlace::Change::none) return rows;
    return place.change == GgufPlace::Change::plus_one ? rows.to(at::kFloat) - 1
                                                       : (-rows.to(at::kFloat)).log();
  }

  std::shared_ptr<const io::Gguf> file_;
  arch::Architecture model_;
  std::map<fs::path, io::File> open_files_;
};

}  // namespace

SharedStore weights_in(const std::shared_ptr<const io::Gguf>& file, const arch::Architecture& model) {
  return std::make_shared<GgufWeights>(file, model);
}

std::string describe_types(const io::Gguf& file) {
  std::map<uint32_t, int64_t> numbers;
  for (const auto& [name, tensor] : file.tensors) {
    // Vectors, routers and convolutions are always float32.
    if (tensor.type != 0) numbers[tensor.type] += tensor.numbers();
  }
  std::vector<std::pair<uint32_t, int64_t>> ranked(numbers.begin(), numbers.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<uint32_t, int64_t>::second);
  std::vector<std::string> names;
  names.reserve(ranked.size());
  for (const auto& [type, count] : ranked)
    names.emplace_back(at_place(file.files[0].string(), [&] { return ggml_type(type).name; }));
  if (names.empty()) names = {"F32"};
  return fmt::format("a GGUF file in {}", fmt::join(names, " and "));
}

}  // namespace patchsweep::weights
