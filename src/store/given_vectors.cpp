#include "src/store/given_vectors.h"

#include "src/base/error.h"

namespace patchsweep::store {
namespace {

constexpr Field<Vectors> given_vector{"vector"};

std::string table_name_of(const SourceAddress& address) {
  return fmt::format("{}/given/{}-{}", address.job, address.patch, address.source);
}

}  // namespace

Block block_of_given(const SourceAddress& address, const std::vector<std::vector<float>>& vectors) {
  Block block{.table = table_name_of(address), .span = {{0, 0}, {1, 0}}};
  for (const std::vector<float>& vector : vectors) block.columns.push(given_vector, vector);
  return block;
}

std::vector<std::vector<float>> read_given(const Results& results, const SourceAddress& address) {
  const std::vector<BlockSource>& blocks = results.blocks(table_name_of(address));
  if (blocks.empty())
    throw Error("the run has lost the vectors of '{}'; run the study again to restore them", address.job);
  const Columns columns = blocks.front().read();
  std::vector<std::vector<float>> vectors(columns.rows());
  for (int64_t row = 0; row < columns.rows(); ++row) {
    const std::span<const float> numbers = columns.vector(given_vector, row);
    vectors[row].assign(numbers.begin(), numbers.end());
  }
  return vectors;
}

}  // namespace patchsweep::store
