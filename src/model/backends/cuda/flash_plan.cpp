#include "src/model/backends/cuda/flash_plan.h"

#include <algorithm>
#include <numeric>

#include "src/base/rounding.h"
#include "src/model/backends/cuda/tile_attention.h"

namespace patchsweep::model::cuda {

namespace {

class TileList {
 public:
  explicit TileList(int64_t first_place) : first_place_(static_cast<int32_t>(first_place)) {}

  int32_t next_place() const { return first_place_ + query_starts_.back(); }

  void add(int32_t queries, KvSpan keys) {
    query_starts_.push_back(query_starts_.back() + queries);
    key_starts_.push_back(keys.slot);
    key_counts_.push_back(keys.length);
  }

  // Tiles that only pad the list have no queries, so nothing is computed for them.
  FlashPlan::Call finish(Batch& batch, int32_t group, FlashKernel::Library library) {
    const int64_t places = padded_size(batch, query_starts_.back() / group) * group;
    const int64_t tiles = padded_size(batch, std::ssize(key_counts_));
    while (std::ssize(key_counts_) < tiles) add(0, {spare_slot, 1});
    key_starts_.push_back(spare_slot);
    batch.inputs.add_to_shape(places);
    FlashPlan::Call call{first_place_, places, batch.inputs.add(query_starts_), batch.inputs.add(key_starts_),
                         batch.inputs.add(key_counts_)};
    if (library == FlashKernel::Library::flashinfer) {
      std::vector<int32_t> counting(tiles + 1);
      std::iota(counting.begin(), counting.end(), 0);
      call.counting = batch.inputs.add(counting);
      call.zeros = batch.inputs.add(std::vector<int32_t>(tiles));
    }
    return call;
  }

 private:
  int32_t first_place_;
  std::vector<int32_t> query_starts_{0};
  std::vector<int32_t> key_starts_;
  std::vector<int32_t> key_counts_;
};

TileList whole_tiles(const VisibleKeys& visible, Phase phase, FlashPlan::Groups groups, int32_t tile_queries,
                     std::vector<QueryPlace>& places) {
  std::map<std::pair<int32_t, int32_t>, std::vector<int32_t>>
      users;  // the ranges with each beginning and end
  for (size_t row = 0; row + 1 < visible.offsets.size(); ++row) {
    // The one token of a decode step sees all of its own segment too.
    const int32_t end = visible.offsets[row + 1] - (phase == Phase::prefill ? 1 : 0);
    for (int32_t index = visible.offsets[row]; index < end; ++index)
      users[{visible.ranges[index].begin, visible.ranges[index].end}].push_back(index);
  }
  TileList tiles(0);
  const int32_t rows_per_tile = std::max(1, tile_queries / groups.whole);
  for (const auto& [keys, indices] : users) {
    for (int32_t first = 0; first < std::ssize(indices); first += rows_per_tile) {
      const int32_t count = std::min(rows_per_tile, static_cast<int32_t>(indices.size()) - first);
      for (int32_t i = 0; i < count; ++i)
        places[indices[first + i]] = {tiles.next_place() + i * groups.own, 1};
      tiles.add(count * groups.own, {keys.first, keys.second - keys.first});
    }
  }
  return tiles;
}

// The causal mask pairs a tile's last query with its last key, so each head of a group needs a tile of its
// own.
void add_causal_tiles(TileList& tiles, std::span<const Sequence> sequences, const VisibleKeys& visible,
                      int32_t group, int32_t tile_queries, std::vector<QueryPlace>& places) {
  int64_t row = 0;
  for (const Sequence& sequence : sequences) {
    for (int32_t first = 0; first < sequence.size(); first += tile_queries) {
      const int32_t count = std::min(tile_queries, sequence.size() - first);
      for (int32_t i = 0; i < count; ++i) {
        const int32_t own_range = visible.offsets[row + i + 1] - 1;
        places[own_range] = {tiles.next_place() + i, count};
      }
      for (int32_t head = 0; head < group; ++head)
        tiles.add(count, {sequence.own.slot, sequence.own.length + first + count});
      row += count;
    }
  }
}

}  // namespace

int64_t padded_size(const Batch& batch, int64_t size) {
  return batch.phase == Phase::prefill ? size : round_up(size, parts_of(batch.rows(), 2));
}

std::optional<FlashKernel> choose_flash_kernel(const arch::Architecture& model, const arch::HeadShard& heads,
                                               Phase phase) {
  using enum FlashKernel::Library;
  const auto group = static_cast<int>(heads.whole_group);
  if (flashinfer_takes(heads.dim) && group <= wide_tile) {
    // Most tiles of a decode step hold the heads of a single row.
    const bool is_narrow = phase == Phase::decode && group <= narrow_tile;
    return FlashKernel{flashinfer, is_narrow ? narrow_tile : wide_tile};
  }
  // libtorch is built without its kernel's soft cap.
  if (heads.dim % 8 != 0 || heads.dim > largest_usual_head || model.score_cap) return std::nullopt;
  return FlashKernel{libtorch, std::max(128, group)};
}

FlashPlan::FlashPlan(Batch& batch, int64_t sequences, const VisibleKeys& visible, Groups groups,
                     FlashKernel chosen)
    : kernel(chosen) {
  std::vector<QueryPlace> all_places(padded_size(batch, std::ssize(visible.ranges)));
  whole = whole_tiles(visible, batch.phase, groups, kernel.tile_queries, all_places)
              .finish(batch, groups.own, kernel.library);
  TileList own_tiles(whole.places);
  if (batch.phase == Phase::prefill) {
    add_causal_tiles(own_tiles, std::span(batch.sequences).first(sequences), visible, groups.own,
                     kernel.tile_queries, all_places);
  }
  causal = own_tiles.finish(batch, groups.own, kernel.library);
  places = batch.inputs.add(all_places);
}

}  // namespace patchsweep::model::cuda
