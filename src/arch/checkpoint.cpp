#include "src/arch/checkpoint.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "src/base/error.h"
#include "src/io/shard_index.h"

namespace patchsweep::arch {
namespace {

std::vector<fs::path> list_files(const fs::path& folder) {
  if (fs::exists(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) {
    throw InputError(
        "{} has no model.safetensors; if its weights are .bin files, load it with transformers and call "
        "save_pretrained",
        folder.string());
  }
  std::vector<fs::path> files;
  for (const std::string& name : io::read_shard_names(index)) files.push_back(folder / name);
  return files;
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder) : folder_(folder), files_(list_files(folder)) {
  for (const fs::path& file : files_) {
    if (!fs::is_regular_file(file))
      throw InputError("{}: the index lists this file, but it is missing; download or copy it again",
                       file.string());
    for (auto& [name, tensor] : list_safetensors(file)) tensors_[name] = std::move(tensor);
  }
}

std::optional<std::string> Checkpoint::stored_name(const std::string& name) const {
  if (tensors_.contains(name)) return name;
  // A model saved without its head lacks the first part of every name.
  std::string shorter = name.substr(name.find('.') + 1);
  if (name.starts_with("lm_head") || !tensors_.contains(shorter)) return std::nullopt;
  return shorter;
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const std::optional<std::string> stored = stored_name(name);
  if (!stored) {
    throw InputError("{}: the weights lack {}, which config.json calls for; get a whole copy of the model",
                     folder_.string(), name);
  }
  return tensors_.at(*stored);
}

StoredType Checkpoint::check(const StoredBlock& block) const {
  const StoredTensor& tensor = find(block.name);
  static const std::map<std::string, StoredType> types{
      {"F32", StoredType::float32}, {"F16", StoredType::float16}, {"BF16", StoredType::bfloat16}};
  const auto type = types.find(tensor.type);
  if (type == types.end()) {
    throw InputError("{}: {} is stored as {}; name the model's float32, float16 or bfloat16 original",
                     tensor.file.string(), block.name, tensor.type);
  }
  int64_t bytes = bytes_of(type->second);
  for (const int64_t length : block.shape) bytes *= length;
  if (tensor.shape != block.shape || tensor.bytes != bytes) {
    throw InputError(
        "{}: {} has shape {} in {} bytes, but config.json calls for {}; use the config that came with the "
        "weights",
        tensor.file.string(), block.name, tensor.shape, tensor.bytes, block.shape);
  }
  return type->second;
}

void Checkpoint::read(const StoredBlock& block, char* into) const {
  const int64_t element = bytes_of(check(block));
  const StoredTensor& tensor = find(block.name);
  const io::File in(tensor.file, O_RDONLY);
  const int64_t stride = block.shape.back() * element;
  const int64_t width = block.columns.size * element;
  const int64_t first = tensor.offset + block.rows.begin * stride + block.columns.begin * element;
  if (width == stride) {
    in.read_at(first, into, block.rows.size * width);
    return;
  }
  for (int64_t row = 0; row < block.rows.size; ++row)
    in.read_at(first + row * stride, into + row * width, width);
}

}  // namespace patchsweep::arch
