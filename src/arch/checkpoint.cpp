#include "src/arch/checkpoint.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "src/io/json.h"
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
  for (const fs::path& file : files_) io::reading_json(file.string(), [&] { read_header(file); });
}

// A file is an 8-byte length, a JSON header of that length, and the tensors' bytes.
void Checkpoint::read_header(const fs::path& file) {
  constexpr int64_t largest_header = 100'000'000;
  constexpr int64_t length_bytes = sizeof(int64_t);
  const char* fix = "delete it and download or copy it again";
  if (!fs::is_regular_file(file))
    throw InputError("the index lists this file, but it is missing; download or copy it again");
  const io::File in(file, O_RDONLY);
  int64_t length = -1;
  if (in.size() >= length_bytes) in.read_at(0, reinterpret_cast<char*>(&length), length_bytes);
  if (length < 0 || length > std::min(largest_header, in.size() - length_bytes)) {
    throw InputError("the file is truncated, or is not safetensors (a git-lfs pointer, perhaps); {}", fix);
  }
  std::string text(length, '\0');
  in.read_at(length_bytes, text.data(), length);
  const io::Json header = io::parse_json(text);
  const int64_t start = length_bytes + length;
  const int64_t available = in.size() - start;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const int64_t begin = entry.at("data_offsets").at(0);
    const int64_t end = entry.at("data_offsets").at(1);
    if (begin < 0 || end < begin || end > available) {
      throw InputError("the file is truncated: it has {} bytes of data, but {} ends at byte {}; {}",
                       available, name, end, fix);
    }
    tensors_[name] = {file, start + begin, end - begin, entry.at("dtype"), entry.at("shape")};
  }
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  auto found = tensors_.find(name);
  // A model saved without its head lacks the first part of every name.
  if (found == tensors_.end() && !name.starts_with("lm_head"))
    found = tensors_.find(name.substr(name.find('.') + 1));
  if (found == tensors_.end()) {
    throw InputError("{}: the weights lack {}, which config.json calls for; get a whole copy of the model",
                     folder_.string(), name);
  }
  return found->second;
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
