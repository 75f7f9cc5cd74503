#include "src/io/gguf.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <numeric>

#include "src/base/rounding.h"
#include "src/io/encoding.h"

namespace patchsweep::io {
namespace {

InputError damaged_gguf() {
  return InputError("the GGUF file is truncated or damaged; download or copy it again");
}

// A header is a signature, a version, two counts, the keys with their values, and where each tensor lies.
class GgufHeader {
 public:
  explicit GgufHeader(const fs::path& file)
      : file_(file), size_(File(file, O_RDONLY).size()), in_(file, std::ios::binary) {}

  // Adds the file's tensors to the model, and returns its keys.
  Json read_into(Gguf& model) {
    if (size_ < 4 || text_of_length(4) != "GGUF")
      throw InputError(
          "this file is not in the GGUF format; name a GGUF file, or the folder that holds config.json");
    if (const auto version = number<uint32_t>(); version != 2 && version != 3)
      throw InputError("version {} of GGUF is not read; convert the model again", version);
    const uint64_t tensor_count = count();
    Json keys = Json::object();
    for (uint64_t left = count(); left > 0; --left) {
      const std::string key = text();
      keys[key] = value(number<uint32_t>());
    }
    std::map<std::string, GgufTensor> tensors;
    while (tensors.size() < tensor_count) {
      const std::string name = text();
      if (!tensors.emplace(name, tensor()).second) throw damaged_gguf();
    }
    const auto alignment = value_or<int64_t>(keys, "general.alignment", 32);
    if (alignment < 1 || alignment > size_) throw damaged_gguf();
    const int64_t start = round_up(in_.tellg(), alignment);
    for (auto& [name, tensor] : tensors) tensor.offset += start;
    model.tensors.merge(tensors);
    model.files.push_back(file_);
    return keys;
  }

 private:
  template <class Number>
  Number number() {
    Number read{};
    if (!in_.read(reinterpret_cast<char*>(&read), sizeof read)) throw damaged_gguf();
    return read;
  }

  // No real header has nearly so many of anything.
  uint64_t count() {
    constexpr int64_t most = 1 << 24;
    const auto read = number<uint64_t>();
    if (read > static_cast<uint64_t>(std::min(most, size_))) throw damaged_gguf();
    return read;
  }

  std::string text_of_length(uint64_t length) {
    std::string read(length, '\0');
    if (!in_.read(read.data(), std::ssize(read))) throw damaged_gguf();
    return read;
  }

  std::string text() { return repair_utf8(text_of_length(count())); }

  Json value(uint32_t type) {
    constexpr uint32_t array = 9;
    if (type != array) return plain_value(type);
    const auto type_of_elements = number<uint32_t>();
    Json elements = Json::array();
    for (uint64_t left = count(); left > 0; --left) elements.push_back(plain_value(type_of_elements));
    return elements;
  }

  Json plain_value(uint32_t type) {
    switch (type) {
      case 0: return number<uint8_t>();
      case 1: return number<int8_t>();
      case 2: return number<uint16_t>();
      case 3: return number<int16_t>();
      case 4: return number<uint32_t>();
      case 5: return number<int32_t>();
      case 6: return number<float>();
      case 7: return number<uint8_t>() != 0;
      case 8: return text();
      case 10: return number<uint64_t>();
      case 11: return number<int64_t>();
      case 12: return number<double>();
      default: throw damaged_gguf();
    }
  }

  GgufTensor tensor() {
    constexpr uint32_t most_axes = 4;
    constexpr double most_numbers = 1e15;
    const auto axes = number<uint32_t>();
    if (axes < 1 || axes > most_axes) throw damaged_gguf();
    GgufTensor read{.file = file_};
    double numbers = 1;
    while (read.shape.size() < axes) {
      read.shape.insert(read.shape.begin(), static_cast<int64_t>(count()));
      numbers *= static_cast<double>(read.shape.front());
    }
    read.type = number<uint32_t>();
    read.offset = number<int64_t>();
    if (numbers == 0 || numbers > most_numbers || read.offset < 0 || read.offset > size_)
      throw damaged_gguf();
    return read;
  }

  fs::path file_;
  int64_t size_;
  std::ifstream in_;
};

// The parts of a split model are NAME-00001-of-00003.gguf and so on. The first has the keys.
Gguf read_all_parts(const fs::path& first) {
  Gguf model;
  const auto read = [&](const fs::path& file) {
    return reading_json(file.string(), [&] { return GgufHeader(file).read_into(model); });
  };
  model.keys = read(first);
  const int parts = reading_json(first.string(), [&] { return value_or(model.keys, "split.count", 1); });
  const auto ending = [&](int part) { return fmt::format("-{:05}-of-{:05}.gguf", part, parts); };
  const std::string name = first.string();
  if (parts > 1 && !name.ends_with(ending(1)))
    throw InputError("{} is one of {} parts of a model; name the first, whose name ends in {}", name, parts,
                     ending(1));
  for (int part = 2; part <= parts; ++part) {
    const fs::path file = name.substr(0, name.size() - ending(1).size()) + ending(part);
    if (!fs::is_regular_file(file))
      throw InputError("{}: this part of the model is missing; download or copy it", file.string());
    read(file);
  }
  return model;
}

}  // namespace

int64_t GgufTensor::numbers() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::vector<float> Gguf::floats_of(const std::string& name) const {
  const GgufTensor& tensor = tensors.at(name);
  const File file(tensor.file, O_RDONLY);
  const int64_t bytes = tensor.numbers() * int64_t{sizeof(float)};
  if (tensor.type != 0 || tensor.offset + bytes > file.size()) throw damaged_gguf();
  std::vector<float> numbers(tensor.numbers());
  file.read_at(tensor.offset, reinterpret_cast<char*>(numbers.data()), bytes);
  return numbers;
}

std::shared_ptr<const Gguf> read_gguf(const fs::path& file) {
  static std::mutex mutex;
  static std::pair<fs::path, Digest> last_file;
  static std::shared_ptr<const Gguf> last;
  const std::scoped_lock lock(mutex);
  if (const std::pair wanted(file, stamp_of(file)); wanted != last_file) {
    last = std::make_shared<const Gguf>(read_all_parts(file));
    last_file = wanted;
  }
  return last;
}

}  // namespace patchsweep::io
