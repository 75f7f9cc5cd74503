#include "src/weights/files/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "src/base/error.h"
#include "src/io/weight_files.h"
#include "src/weights/files/expert_tensors.h"
#include "src/weights/files/torch_file.h"

namespace patchsweep::weights {
namespace {

std::vector<fs::path> list_files(const fs::path& folder, std::span<const char* const> candidates) {
  for (const char* name : candidates) {
    if (!fs::exists(folder / name)) continue;
    if (!io::is_shard_index(name)) return {folder / name};
    std::vector<fs::path> files;
    for (const std::string& shard : io::read_shard_names(folder / name)) files.push_back(folder / shard);
    return files;
  }
  throw InputError(
      "{} has none of {}. For a model in the GGUF format, name the file itself. Weights in another format, "
      "such as ONNX, are not read: name the model's "
      "original, or serve them and use a chat API",
      folder.string(), fmt::join(candidates, ", "));
}

// Of a matrix whose rows have `row_length` numbers of `element` bytes.
void read_rectangle(const StoredTensor& tensor, int64_t row_length, int64_t element, arch::Range rows,
                    arch::Range columns, char* into) {
  const TensorReader in(tensor);
  const int64_t stride = row_length * element;
  const int64_t width = columns.size * element;
  const int64_t first = rows.begin * stride + columns.begin * element;
  if (width == stride) return in.read_at(first, into, rows.size * width);
  for (int64_t row = 0; row < rows.size; ++row) in.read_at(first + row * stride, into + row * width, width);
}

}  // namespace

std::vector<std::string> spellings_of(const std::string& name) {
  // A multimodal checkpoint keeps the text model under language_model, in one of two ways.
  std::vector<std::string> spellings{name, "language_model." + name};
  if (name.starts_with("lm_head")) return spellings;
  const std::string rest = name.substr(name.find('.') + 1);
  spellings.push_back("model.language_model." + rest);
  // A model saved without its head lacks the first part of every name.
  spellings.push_back(rest);
  if (const std::optional<std::string> own = mixtral_name_of(name))
    std::ranges::copy(spellings_of(*own), std::back_inserter(spellings));
  return spellings;
}

Checkpoint::Checkpoint(const fs::path& folder)
    : Checkpoint(folder, list_files(folder, io::model_weight_files)) {}

Checkpoint Checkpoint::of_adapter(const fs::path& folder) {
  return {folder, list_files(folder, io::adapter_weight_files)};
}

bool Checkpoint::is_whole_in(const fs::path& folder) {
  const auto exists = [&](const fs::path& file) { return fs::exists(file); };
  const auto is_there = [&](const char* name) { return exists(folder / name); };
  return std::ranges::any_of(io::model_weight_files, is_there) &&
         std::ranges::all_of(list_files(folder, io::model_weight_files), exists);
}

Checkpoint::Checkpoint(fs::path folder, std::vector<fs::path> files)
    : folder_(std::move(folder)), files_(std::move(files)) {
  for (const fs::path& file : files_) {
    if (!fs::is_regular_file(file))
      throw InputError("{}: the index lists this file, but it is missing; download or copy it again",
                       file.string());
    const auto list = file.extension() == ".bin" ? list_torch_file : list_safetensors;
    for (auto& [name, tensor] : list(file)) tensors_[name] = std::move(tensor);
  }
  parts_ = parts_of_fused_experts(tensors_);
}

std::optional<std::string> Checkpoint::stored_name(const std::string& name) const {
  const auto alias = aliases_.find(name);
  for (const std::string& spelling : spellings_of(alias == aliases_.end() ? name : alias->second)) {
    if (tensors_.contains(spelling) || parts_.contains(spelling)) return spelling;
  }
  return std::nullopt;
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const std::optional<std::string> stored = stored_name(name);
  if (!stored) {
    throw InputError("{}: the weights lack {}, which config.json calls for; get a whole copy of the model",
                     folder_.string(), name);
  }
  return tensors_.contains(*stored) ? tensors_.at(*stored) : parts_.at(*stored);
}

arch::StoredType Checkpoint::check(const arch::StoredBlock& block) const {
  const StoredTensor& tensor = find(block.name);
  static const std::map<std::string, arch::StoredType> types{{"F32", arch::StoredType::float32},
                                                             {"F16", arch::StoredType::float16},
                                                             {"BF16", arch::StoredType::bfloat16}};
  const auto type = types.find(tensor.type);
  if (type == types.end()) {
    throw InputError("{}: {} is stored as {}; name the model's float32, float16 or bfloat16 original",
                     tensor.file.string(), block.name, tensor.type);
  }
  check_size(block, bytes_of(type->second));
  return type->second;
}

void Checkpoint::check_size(const arch::StoredBlock& block, int64_t bytes_per_number) const {
  const StoredTensor& tensor = find(block.name);
  int64_t bytes = bytes_per_number;
  for (const int64_t length : block.shape) bytes *= length;
  if (tensor.shape != block.shape || tensor.bytes != bytes) {
    throw InputError(
        "{}: {} has shape {} in {} bytes, but config.json calls for {}; use the config that came with the "
        "weights",
        tensor.file.string(), block.name, tensor.shape, tensor.bytes, block.shape);
  }
}

void Checkpoint::read(const arch::StoredBlock& block, char* into) const {
  const int64_t element = bytes_of(check(block));
  const StoredTensor& tensor = find(block.name);
  if (!tensor.is_column_major)
    return read_rectangle(tensor, block.shape.back(), element, block.rows, block.columns, into);
  std::string stored(block.rows.size * block.columns.size * element, '\0');
  const arch::Range stored_rows = block.columns;
  const arch::Range stored_columns = block.rows;
  read_rectangle(tensor, std::max(block.shape.front(), tensor.column_stride), element, stored_rows,
                 stored_columns, stored.data());
  std::ranges::copy(transposed(stored, stored_rows.size, stored_columns.size), into);
}

}  // namespace patchsweep::weights
