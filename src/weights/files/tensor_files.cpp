#include "src/weights/files/tensor_files.h"

#include <c10/util/Half.h>
#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/base/strings.h"
#include "src/io/encoding.h"
#include "src/io/files.h"
#include "src/io/json.h"
#include "src/io/regex.h"

namespace patchsweep::weights {
namespace {

// A file is an 8-byte length, a JSON header of that length, and the tensors' bytes.
std::map<std::string, StoredTensor> read_safetensors_header(const fs::path& file) {
  constexpr int64_t largest_header = 100'000'000;
  constexpr int64_t length_bytes = sizeof(int64_t);
  const char* fix = "delete it and download or copy it again";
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
  std::map<std::string, StoredTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const int64_t begin = entry.at("data_offsets").at(0);
    const int64_t end = entry.at("data_offsets").at(1);
    if (begin < 0 || end < begin || end > available) {
      throw InputError("the file is truncated: it has {} bytes of data, but {} ends at byte {}; {}",
                       available, name, end, fix);
    }
    tensors[name] = {file, start + begin, end - begin, entry.at("dtype"), entry.at("shape")};
  }
  return tensors;
}

InputError not_npy() {
  return InputError("the file is truncated, or is not a .npy file; save the array again with numpy.save");
}

// A file is a signature, a version, a 2-byte length, a Python dict of that length, and the array's bytes.
// NumPy writes a version after the first only for arrays of records.
StoredTensor read_npy_header(const fs::path& file) {
  constexpr std::string_view signature = "\x93NUMPY\x01";
  constexpr int64_t length_at = 8;
  constexpr int64_t dict_at = 10;
  const io::File in(file, O_RDONLY);
  if (in.size() < dict_at) throw not_npy();
  std::string opening(length_at, '\0');
  uint16_t length = 0;
  in.read_at(0, opening.data(), length_at);
  in.read_at(length_at, reinterpret_cast<char*>(&length), sizeof length);
  const int64_t start = dict_at + length;
  if (!opening.starts_with(signature) || start > in.size()) throw not_npy();
  std::string dict(length, '\0');
  in.read_at(dict_at, dict.data(), length);
  dict = io::repair_utf8(dict);

  static const io::Regex type_entry(R"('descr':\s*'([^']+)')");
  static const io::Regex order_entry(R"('fortran_order':\s*(True|False))");
  static const io::Regex shape_entry(R"('shape':\s*(\([0-9, ]*\)))");
  static const io::Regex digits("[0-9]+");
  const auto type = type_entry.first_group(dict);
  const auto order = order_entry.first_group(dict);
  const auto shape = shape_entry.first_group(dict);
  if (!type || !order || !shape) throw not_npy();

  static const std::map<std::string_view, std::string> float_types{
      {"<f8", "F64"}, {"<f4", "F32"}, {"<f2", "F16"}};
  StoredTensor array{.file = file,
                     .offset = start,
                     .bytes = in.size() - start,
                     .type = float_types.contains(*type) ? float_types.at(*type) : std::string(*type),
                     .is_column_major = *order == "True"};
  for (const std::string_view text : digits.find_all(*shape)) {
    const std::optional<int64_t> size = parse_integer(text);
    if (!size) throw not_npy();
    array.shape.push_back(*size);
  }
  return array;
}

template <class Stored>
Stored load(const char* bytes) {
  Stored value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace

TensorReader::TensorReader(const StoredTensor& tensor) : tensor_(tensor) {
  if (!tensor.archive) file_.emplace(tensor.file, O_RDONLY);
}

void TensorReader::read_at(int64_t offset, char* into, int64_t count) const {
  if (file_) return file_->read_at(tensor_.offset + offset, into, count);
  tensor_.archive->read_at(tensor_.member, tensor_.offset + offset, into, count);
}

const FloatType& float_type_of(const StoredTensor& tensor) {
  static const std::map<std::string, FloatType> types{
      {"F64", {8, [](const char* bytes) { return static_cast<float>(load<double>(bytes)); }}},
      {"F32", {4, load<float>}},
      {"F16",
       {2,
        [](const char* bytes) { return float{c10::Half(load<uint16_t>(bytes), c10::Half::from_bits())}; }}},
      {"BF16",
       {2, [](const char* bytes) { return std::bit_cast<float>(uint32_t{load<uint16_t>(bytes)} << 16U); }}}};
  const auto found = types.find(tensor.type);
  if (found == types.end())
    throw InputError("its numbers are stored as {:?}; save them as float32", tensor.type);
  return found->second;
}

std::string transposed(std::string_view bytes, int64_t rows, int64_t columns) {
  if (bytes.empty()) return {};
  const int64_t element = std::ssize(bytes) / rows / columns;
  std::string turned(bytes.size(), '\0');
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      std::copy_n(&bytes[(row * columns + column) * element], element,
                  &turned[(column * rows + row) * element]);
  }
  return turned;
}

std::string read_bytes(const StoredTensor& tensor) {
  std::string bytes(tensor.bytes, '\0');
  TensorReader(tensor).read_at(0, bytes.data(), tensor.bytes);
  return tensor.is_column_major ? transposed(bytes, tensor.shape.at(1), tensor.shape.at(0)) : bytes;
}

std::vector<float> read_floats(const StoredTensor& tensor) {
  const FloatType& type = float_type_of(tensor);
  const std::string bytes = read_bytes(tensor);
  std::vector<float> numbers(tensor.bytes / type.bytes);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = type.decode(&bytes[i * type.bytes]);
  return numbers;
}

std::map<std::string, StoredTensor> list_safetensors(const fs::path& file) {
  return io::reading_json(file.string(), [&] { return read_safetensors_header(file); });
}

StoredTensor find_npy_array(const fs::path& file) {
  return at_place(file.string(), [&] { return read_npy_header(file); });
}

}  // namespace patchsweep::weights
