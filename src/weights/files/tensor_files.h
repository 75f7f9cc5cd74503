#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/io/files.h"
#include "src/io/stored_zip.h"

// The tensors of safetensors and .npy files. What is thrown at a bad header names the file.

namespace patchsweep::weights {

struct StoredTensor {
  fs::path file;
  int64_t offset;  // in the file, or in the archive's member
  int64_t bytes;
  std::string type;  // floats are named as in safetensors: F64, F32, F16 and BF16
  std::vector<int64_t> shape;
  bool is_column_major = false;
  int64_t column_stride = 0;  // in numbers, if other numbers lie between the columns of such a matrix

  // These two are set if the file is an archive.
  std::shared_ptr<const io::StoredZip> archive;
  std::string member;
};

// Reads parts of one tensor's bytes.
class TensorReader {
 public:
  explicit TensorReader(const StoredTensor& tensor);

  void read_at(int64_t offset, char* into, int64_t count) const;

 private:
  const StoredTensor& tensor_;
  std::optional<io::File> file_;
};

std::map<std::string, StoredTensor> list_safetensors(const fs::path& file);

// The one array of a .npy file.
StoredTensor find_npy_array(const fs::path& file);

struct FloatType {
  int64_t bytes;
  float (*decode)(const char*);
};

// Throws unless the tensor holds floats.
const FloatType& float_type_of(const StoredTensor& tensor);

// The transpose of a matrix of `rows` by `columns` numbers.
std::string transposed(std::string_view bytes, int64_t rows, int64_t columns);

// The whole tensor, row after row.
std::string read_bytes(const StoredTensor& tensor);
std::vector<float> read_floats(const StoredTensor& tensor);

}  // namespace patchsweep::weights
