#pragma once

#include "src/model/backends/cuda/packs.h"
#include "src/model/batch_entries.h"

// The kernels around and in attention. team.h says how to read them.

namespace patchsweep::model::cuda {

// One rank's heads. A row of `qkv` holds the queries, then the keys, then the values.
struct HeadShape {
  int heads;
  int kv_heads;
  int head_dim;
  int group;               // the heads that share a key head
  float clip;              // infinity is none
  bool makes_keys = true;  // otherwise a row holds only the queries

  PATCHSWEEP_ON_DEVICE int all_heads() const { return heads + (makes_keys ? 2 * kv_heads : 0); }
  PATCHSWEEP_ON_DEVICE float clipped(float x) const { return fabsf(x) > clip ? copysignf(clip, x) : x; }
};

// Queries are packed as [places, kv_heads, head_dim]. The heads of one row that share a key head take the
// places `first`, `first + stride` and so on, so to flash attention they are just more queries of that key
// head.
struct QueryPlace {
  int32_t first = 0;
  int32_t stride = 0;
};

// A task is the queries or the keys of one row.
struct SquareSums {
  static constexpr int team_size = block_size;

  const float* qkv;
  HeadShape shape;
  float query_factor;
  float key_factor;
  float* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const bool is_keys = task % 2 == 1;
    const float* const x =
        qkv + (task / 2 * shape.all_heads() + (is_keys ? shape.heads : 0)) * shape.head_dim;
    const int width = (is_keys ? shape.kv_heads : shape.heads) * shape.head_dim;
    float squares = 0;
    for (int i = team.lane; i < width; i += Team::size) squares += x[i] * x[i];
    squares = team.sum(squares);
    if (team.lane == 0) output[task] = squares * (is_keys ? key_factor : query_factor);
  }
};

// A task is one head of one row. Keys and values go into the pool. A query goes to each of its row's places,
// or without places to [rows, heads, head_dim].
template <class Operand>
struct RopeAndStore {
  static constexpr int team_size = warp_size / 2;
  static constexpr int pack_size = 8;

  const float* qkv;
  HeadShape shape;
  const float* query_weight;  // both are null without a norm
  const float* key_weight;
  const float* mean_squares;  // [rows, 2] for a norm across heads, and null for one within each
  bool norms_values;
  float weight_offset;
  float epsilon;
  int pairs;  // of a head's numbers that turn; 0 without rotary embeddings
  const float* cos;
  const float* sin;
  const int32_t* slots;
  int64_t pool_slots;
  Operand* keys;
  Operand* values;
  const int32_t* place_offsets;  // of each row's places
  const QueryPlace* places;
  Operand* queries;

  bool has_whole_packs() const { return shape.head_dim % pack_size == 0 && pairs % pack_size == 0; }

  // One head's numbers, and how they are normalised. The weight is null where there is none.
  struct Head {
    const float* numbers;
    const float* weight;
    float factor;
  };

  template <class Team>
  PATCHSWEEP_ON_DEVICE Head with_norm(const float* x, int row, int head, bool is_query,
                                      const Team& team) const {
    const float* const weight = is_query ? query_weight : key_weight;
    if (weight == nullptr) return {x, nullptr, 1};
    if (mean_squares != nullptr)
      return {x, weight + head * shape.head_dim,
              1 / sqrtf(mean_squares[2 * row + (is_query ? 0 : 1)] + epsilon)};
    return {x, weight, norm_factor(x, team)};
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE float norm_factor(const float* x, const Team& team) const {
    float squares = 0;
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < shape.head_dim; i += Team::size * Team::pack) {
      const auto pack = load<Team::pack>(x + i);
      for (const float number : pack.numbers) squares += number * number;
    }
    return 1 / sqrtf(team.sum(squares) / static_cast<float>(shape.head_dim) + epsilon);
  }

  template <int Size>
  PATCHSWEEP_ON_DEVICE Pack<float, Size> normalized(const Head& head, int i) const {
    auto pack = load<Size>(head.numbers + i);
    if (head.weight != nullptr) {
      const auto weights = load<Size>(head.weight + i);
      for (int j = 0; j < Size; ++j) pack[j] = pack[j] * head.factor * (weights[j] + weight_offset);
    } else if (head.factor != 1) {
      for (float& number : pack.numbers) number *= head.factor;
    }
    if (shape.clip < INFINITY) {
      for (float& number : pack.numbers) number = shape.clipped(number);
    }
    return pack;
  }

  template <int Size>
  PATCHSWEEP_ON_DEVICE Pack<float, Size> rotated(const Head& head, int row, int i) const {
    auto pack = normalized<Size>(head, i);
    if (i >= 2 * pairs) return pack;
    const bool is_first = i < pairs;
    const auto partners = normalized<Size>(head, is_first ? i + pairs : i - pairs);
    const int64_t angle = int64_t{row} * pairs + (is_first ? i : i - pairs);
    const auto cosines = load<Size>(cos + angle);
    const auto sines = load<Size>(sin + angle);
    for (int j = 0; j < Size; ++j)
      pack[j] = pack[j] * cosines[j] + (is_first ? -partners[j] : partners[j]) * sines[j];
    return pack;
  }

  template <int Size>
  PATCHSWEEP_ON_DEVICE void store_query(const Pack<float, Size>& pack, int row, int head, int i) const {
    if (places == nullptr)
      return store(pack, queries + (int64_t{row} * shape.heads + head) * shape.head_dim + i);
    const auto [kv_head, member] = divide(head, shape.group);
    const int32_t end = place_offsets[row + 1];
    PATCHSWEEP_KEEP_LOOP
    for (int32_t part = place_offsets[row]; part < end; ++part) {
      const int place = places[part].first + member * places[part].stride;
      store(pack, queries + int64_t{place * shape.kv_heads + kv_head} * shape.head_dim + i);
    }
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const auto [row, column] = divide(task, shape.all_heads());
    const bool is_query = column < shape.heads;
    const bool is_value = column >= shape.heads + shape.kv_heads;
    const int head = column - (is_query ? 0 : shape.heads) - (is_value ? shape.kv_heads : 0);
    const float* const x = qkv + task * shape.head_dim;
    const Head own = is_value ? Head{x, nullptr, norms_values ? norm_factor(x, team) : 1}
                              : with_norm(x, row, head, is_query, team);
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < shape.head_dim; i += Team::size * Team::pack) {
      const auto pack = is_value ? normalized<Team::pack>(own, i) : rotated<Team::pack>(own, row, i);
      if (is_query) {
        store_query(pack, row, head, i);
      } else {
        store(pack, (is_value ? values : keys) + (head * pool_slots + slots[row]) * shape.head_dim + i);
      }
    }
  }
};

// What one call of flash attention gave for the places from `first_place` on.
struct PartialAttention {
  const Bfloat16* outputs = nullptr;  // [places, kv_heads, head_dim]
  int first_place = 0;

  // The two libraries lay these out differently, and take different bases.
  const float* log_sum_exp = nullptr;
  int place_stride = 0;
  int head_stride = 0;
  float to_base_two = 1;
};

// A task is one row. A head's attention over each of the row's KV segments is weighted by that segment's
// share of the softmax (Juravsky et al., Hydragen, arXiv 2402.05099).
struct MergeAttention {
  static constexpr int team_size = block_size;
  static constexpr int pack_size = 8;

  PartialAttention whole;   // over segments that a query sees all of
  PartialAttention causal;  // over a query's own segment; its places come after the others
  const int32_t* place_offsets;
  const QueryPlace* places;
  HeadShape shape;
  const float* sinks;  // may be null; a sink counts as one more segment, whose output is zero
  Bfloat16* output;

  bool has_whole_packs() const { return shape.head_dim % pack_size == 0; }

  // The numbers of a head from `i` on.
  template <int Size>
  PATCHSWEEP_ON_DEVICE Pack<float, Size> merged(int64_t row, int head, int i) const {
    const auto [kv_head, member] = divide(head, shape.group);
    Pack<float, Size> mixed{};
    float highest = sinks == nullptr ? -INFINITY : sinks[head] * log2_of_e;
    float total = sinks == nullptr ? 0 : 1;
    const int32_t end = place_offsets[row + 1];
    PATCHSWEEP_KEEP_LOOP
    for (int32_t index = place_offsets[row]; index < end; ++index) {
      const int place = places[index].first + member * places[index].stride;
      const PartialAttention call = place < causal.first_place ? whole : causal;
      const int own = place - call.first_place;
      const auto part =
          load<Size>(call.outputs + int64_t{own * shape.kv_heads + kv_head} * shape.head_dim + i);
      const float level =
          call.to_base_two * call.log_sum_exp[own * call.place_stride + kv_head * call.head_stride];
      const float before = highest;
      highest = fmaxf(highest, level);
      const float shrink = exp2f(before - highest);
      const float weight = exp2f(level - highest);
      total = total * shrink + weight;
      for (int j = 0; j < Size; ++j) mixed[j] = mixed[j] * shrink + part[j] * weight;
    }
    const float factor = 1 / total;
    for (float& number : mixed.numbers) number *= factor;
    return mixed;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    const int width = shape.heads * shape.head_dim;
    PATCHSWEEP_KEEP_LOOP
    for (int column = team.lane * Team::pack; column < width; column += Team::size * Team::pack) {
      const auto [head, i] = divide(column, shape.head_dim);
      store(merged<Team::pack>(row, head, i), output + row * width + column);
    }
  }
};

inline constexpr int largest_usual_head = 256;
inline constexpr int largest_head = 512;

// Attention for what neither library serves, which among published models is float32, and the widest heads of
// Gemma-4. A task is one head of one row, which walks its keys with an online softmax. It uses no tensor
// cores.
template <class Operand, int LargestHead>
struct Attend {
  static constexpr int team_size = warp_size;
  static constexpr int keys_at_once = 4;  // whose loads overlap

  const Operand* queries;
  const Operand* keys;
  const Operand* values;
  int64_t pool_slots;
  const int32_t* range_offsets;  // of each row's ranges
  const KeyRange* ranges;
  HeadShape shape;
  float scale;
  float cap;           // 0 is none
  const float* sinks;  // may be null
  Operand* output;

  // A thread holds every `Team::size`th number of a head, in registers.
  template <class Team>
  struct Share {
    static constexpr int size = LargestHead / Team::size;
    float numbers[size];
  };

  template <class Team>
  PATCHSWEEP_ON_DEVICE Share<Team> share_of(const Operand* head, const Team& team) const {
    Share<Team> share;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      share.numbers[j] = i < shape.head_dim ? widen(head[i]) : 0;
    }
    return share;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE float score_of(const Share<Team>& query, const Operand* key, const Team& team) const {
    const Share<Team> share = share_of(key, team);
    float dot = 0;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) dot += query.numbers[j] * share.numbers[j];
    const float score = team.sum(dot) * scale;
    return cap == 0 ? score : cap * tanhf(score / cap);
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int64_t row = task / shape.heads;
    const int64_t head_start = task % shape.heads / shape.group * pool_slots;
    const Share<Team> query = share_of(queries + task * shape.head_dim, team);
    Share<Team> mixed{};
    float highest = sinks == nullptr ? -INFINITY : sinks[task % shape.heads];
    float total = sinks == nullptr ? 0 : 1;
    for (int32_t index = range_offsets[row]; index < range_offsets[row + 1]; ++index) {
      const KeyRange range = ranges[index];
      for (int32_t first = range.begin; first < range.end; first += keys_at_once) {
        int64_t starts[keys_at_once];
        float scores[keys_at_once];
        const float before = highest;
        PATCHSWEEP_UNROLL
        for (int k = 0; k < keys_at_once; ++k) {
          // Past the range's end it reads the first key again, and gives it no weight.
          const bool is_inside = first + k < range.end;
          starts[k] = (head_start + (is_inside ? first + k : first)) * shape.head_dim;
          const float score = score_of(query, keys + starts[k], team);
          scores[k] = is_inside ? score : -INFINITY;
          highest = fmaxf(highest, scores[k]);
        }
        const float shrink = expf(before - highest);
        total *= shrink;
        PATCHSWEEP_UNROLL
        for (int j = 0; j < Share<Team>::size; ++j) mixed.numbers[j] *= shrink;
        PATCHSWEEP_UNROLL
        for (int k = 0; k < keys_at_once; ++k) {
          const float weight = expf(scores[k] - highest);
          const Share<Team> value = share_of(values + starts[k], team);
          total += weight;
          PATCHSWEEP_UNROLL
          for (int j = 0; j < Share<Team>::size; ++j) mixed.numbers[j] += weight * value.numbers[j];
        }
      }
    }
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      if (i < shape.head_dim) store(mixed.numbers[j] / total, output[task * shape.head_dim + i]);
    }
  }
};

}  // namespace patchsweep::model::cuda
