#include <algorithm>
#include <bit>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/unpacking.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::model::simd::HWY_NAMESPACE {

namespace {

using arch::Coding;

constexpr hn::RebindToUnsigned<decltype(floats)> words;
constexpr hn::RebindToSigned<decltype(floats)> integers;
constexpr hn::Repartition<uint16_t, decltype(floats)> halves;
using Words = hn::Vec<decltype(words)>;
using Halves = hn::Vec<decltype(halves)>;

// Each code's weight in MXFP4 under the largest scale, as bfloat16. Both zeros are positive. The table is
// there twice, so that a fifth bit of an index makes no difference.
constexpr std::array<uint16_t, 32> largest_mxfp4 = [] {
  std::array<uint16_t, 32> table{};
  for (size_t code = 0; code < table.size(); ++code) {
    const float level = arch::mxfp4_levels[code % arch::mxfp4_levels.size()];
    const uint32_t growth = (arch::largest_mxfp4_exponent - 127) << 7;
    table[code] = level == 0 ? 0 : static_cast<uint16_t>((std::bit_cast<uint32_t>(level) >> 16U) + growth);
  }
  return table;
}();

// Those of the codes at the bottom of each half.
HWY_INLINE Halves largest_mxfp4_of(Halves codes) {
#if HWY_TARGET <= HWY_AVX3
  return hn::TableLookupLanes(hn::LoadU(halves, largest_mxfp4.data()),
                              hn::IndicesFromVec(halves, hn::And(codes, hn::Set(halves, 31))));
#else
  // Other processors look up only bytes. The upper byte of each index is 0, which gives 0.
  static constexpr auto bytes_of = [](unsigned shift) {
    std::array<uint8_t, 16> table{};
    for (size_t code = 0; code < table.size(); ++code)
      table[code] = static_cast<uint8_t>(largest_mxfp4[code] >> shift);
    return table;
  };
  static constexpr std::array<uint8_t, 16> lower = bytes_of(0);
  static constexpr std::array<uint8_t, 16> upper = bytes_of(8);
  const hn::Repartition<uint8_t, decltype(floats)> bytes;
  const Halves indices = hn::And(codes, hn::Set(halves, 15));
  return hn::Or(hn::TableLookupBytes(hn::LoadDup128(bytes, lower.data()), indices),
                hn::ShiftLeft<8>(hn::TableLookupBytes(hn::LoadDup128(bytes, upper.data()), indices)));
#endif
}

// The levels of the codes at the bottom of each word.
template <Coding Kind>
HWY_INLINE Vector levels_of(Words codes, const float* table) {
  const auto code = hn::BitCast(integers, hn::And(codes, hn::Set(words, (1U << bits_of(Kind)) - 1)));
  if constexpr (Kind == Coding::fp8) {
    // With a float32's bias, a normal number is right. A subnormal one has gained 2^-7 and lost half of the
    // rest.
    const Words size = hn::ShiftLeft<20>(hn::And(codes, hn::Set(words, 127)));
    const Vector normal = hn::BitCast(floats, hn::Add(size, hn::Set(words, 120U << 23U)));
    const Vector subnormal = hn::MulSub(normal, hn::Set(floats, 2), hn::Set(floats, 0x1p-6F));
    return hn::CopySignToAbs(hn::Min(normal, subnormal), hn::BitCast(floats, hn::ShiftLeft<24>(codes)));
#if HWY_TARGET <= HWY_AVX3
  } else if constexpr (bits_of(Kind) == 4) {
    // AVX-512's lookup reads only four bits of an index, which spares the mask and the conversion.
    const Vector levels = Kind == Coding::table4 ? hn::LoadU(floats, table) : hn::Iota(floats, 0);
    return hn::TableLookupLanes(levels, hn::Indices512<float>{codes.raw});
#endif
  } else if constexpr (Kind != Coding::table4) {
    return hn::ConvertTo(floats, code);
  } else if constexpr (lanes == 8) {
    return hn::TwoTablesLookupLanes(floats, hn::LoadU(floats, table), hn::LoadU(floats, table + lanes),
                                    hn::IndicesFromVec(floats, code));
  } else {
    return hn::GatherIndex(floats, table, code);
  }
}

// It rounds once, so that a weight is the same on every processor. A double holds the product exactly.
HWY_INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  const hn::Repartition<double, decltype(floats)> wide;
  const hn::Half<decltype(floats)> narrow;
  const auto lower =
      hn::MulAdd(hn::PromoteLowerTo(wide, a), hn::PromoteLowerTo(wide, b), hn::PromoteLowerTo(wide, c));
  const auto upper =
      hn::MulAdd(hn::PromoteUpperTo(wide, a), hn::PromoteUpperTo(wide, b), hn::PromoteUpperTo(wide, c));
  return hn::Combine(floats, hn::DemoteTo(narrow, upper), hn::DemoteTo(narrow, lower));
#endif
}

// Each lane gets its number of each vector, rounded to bfloat16.
HWY_INLINE Vector as_pairs(Vector first, Vector second) {
  const hn::Repartition<hwy::bfloat16_t, decltype(floats)> numbers;
#if HWY_TARGET <= HWY_AVX3
  // AVX-512 can interleave the two halves of a vector in one step.
  const Halves places = hn::Iota(halves, 0);
  const Halves sources =
      hn::Or(hn::ShiftRight<1>(places), hn::ShiftLeft<4>(hn::And(places, hn::Set(halves, 1))));
  const Halves apart = hn::BitCast(halves, hn::OrderedDemote2To(numbers, first, second));
  return hn::BitCast(floats, hn::TableLookupLanes(apart, hn::IndicesFromVec(halves, sources)));
#else
  return hn::BitCast(floats, hn::OrderedDemote2To(numbers, hn::InterleaveWholeLower(floats, first, second),
                                                  hn::InterleaveWholeUpper(floats, first, second)));
#endif
}

// Unpacks one group of half a panel's outputs. A step is one input as floats, or two as pairs of bfloat16.
template <Coding Kind, bool InPairs>
class Group {
 public:
  // `place` is that of the first output's scale.
  HWY_INLINE Group(const PackedPanels& matrix, int64_t place)
      : table_(matrix.format.levels.data()),
        rounds_(matrix.format.rounding != arch::Rounding::none),
        splitter_(hn::Set(floats, static_cast<float>((1U << dropped_bits(matrix.format.rounding)) + 1))),
        scales_(hn::LoadU(floats, static_cast<const float*>(matrix.scales) + place)),
        offsets_(matrix.offsets == nullptr
                     ? hn::Mul(scales_, hn::Set(floats, static_cast<float>(-matrix.format.middle())))
                     : hn::LoadU(floats, matrix.offsets + place)) {}

  HWY_INLINE Vector step(Words codes, int index) const {
    if constexpr (InPairs) {
      const Vector first = weights(codes, 2 * index);
      const Vector second = weights(codes, 2 * index + 1);
      return as_pairs(first, second);
    }
    const Vector exact = weights(codes, index);
    if (!rounds_) return exact;
    // Veltkamp's splitting keeps the leading bits, rounded to the nearest and a tie to the even one.
    const Vector spread = hn::Mul(exact, splitter_);
    return hn::Sub(spread, hn::Sub(spread, exact));
  }

 private:
  HWY_INLINE Vector weights(Words codes, int input) const {
    const Vector levels = levels_of<Kind>(hn::ShiftRightSame(codes, input * bits_of(Kind)), table_);
    return fused_multiply_add(levels, scales_, offsets_);
  }

  const float* table_;
  bool rounds_;
  Vector splitter_;
  Vector scales_;
  Vector offsets_;
};

// A scale of MXFP4 only lowers an exponent, so its weights are made as bfloat16, two at a time.
template <bool InPairs>
class Group<Coding::mxfp4, InPairs> {
 public:
  HWY_INLINE Group(const PackedPanels& matrix, int64_t place) {
    const auto* const exponents = static_cast<const uint8_t*>(matrix.scales) + place;
    const Words own = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, decltype(floats)>(), exponents));
    const Words shortfall = hn::Sub(hn::Set(words, arch::largest_mxfp4_exponent), own);
    shortfalls_ = hn::BitCast(halves, hn::Or(hn::ShiftLeft<7>(shortfall), hn::ShiftLeft<23>(shortfall)));
  }

  HWY_INLINE Vector step(Words codes, int index) const {
    const Halves two_codes =
        hn::BitCast(halves, hn::ShiftRightSame(codes, 4 * (InPairs ? index : index / 2)));
    // A subtraction that stops at 0 leaves the zeros as they are.
    const Words pair = hn::BitCast(words, hn::SaturatedSub(largest_mxfp4_of(two_codes), shortfalls_));
    if (InPairs) return hn::BitCast(floats, pair);
    return hn::BitCast(floats,
                       index % 2 == 0 ? hn::ShiftLeft<16>(pair) : hn::And(pair, hn::Set(words, 0xFFFF0000U)));
  }

 private:
  Halves shortfalls_;
};

// Calls `use(left, right)` with each step of the piece. Meanwhile it fetches the next piece's scales, and its
// codes, or only the first half of those.
template <Coding Kind, bool InPairs, class Use>
HWY_INLINE void for_steps(const PackedPiece& piece, bool fetches_half, const Use& use) {
  constexpr int per_word = codes_per_word(Kind);
  constexpr int64_t scale_bytes = Kind == Coding::mxfp4 ? 1 : sizeof(float);
  const PackedPanels matrix = piece.matrix;
  const int64_t group_size = matrix.format.group_size;
  const uint32_t* codes = matrix.words_at(piece.start);
  const uint32_t* next_codes = matrix.words_at(piece.next);
  const int64_t fetched = fetches_half ? lanes : width;
  int64_t place = matrix.scales_at(piece.start);
  const int64_t to_next_scales = matrix.scales_at(piece.next) - place;
  int64_t left_in_group = group_size - piece.start.input % group_size;
  for (int64_t left = piece.inputs; left > 0;
       left -= left_in_group, left_in_group = group_size, place += width) {
    for (const int64_t ahead : {place + to_next_scales, place + to_next_scales + lanes}) {
      hwy::Prefetch(static_cast<const char*>(matrix.scales) + ahead * scale_bytes);
      if (matrix.offsets != nullptr) hwy::Prefetch(matrix.offsets + ahead);
    }
    const Group<Kind, InPairs> first(matrix, place);
    const Group<Kind, InPairs> second(matrix, place + lanes);
    const uint32_t* const end = codes + std::min(left, left_in_group) / per_word * width;
    for (; codes != end; codes += width, next_codes += fetched) {
      hwy::Prefetch(next_codes);
      hwy::Prefetch(next_codes + lanes);
      const Words first_codes = hn::LoadU(words, codes);
      const Words second_codes = hn::LoadU(words, codes + lanes);
      HWY_UNROLL(8)
      for (int step = 0; step < (InPairs ? per_word / 2 : per_word); ++step)
        use(first.step(first_codes, step), second.step(second_codes, step));
    }
  }
}

template <Coding Kind, bool InPairs>
HWY_NOINLINE void unpack(const PackedPiece& piece, float* into) {
  for_steps<Kind, InPairs>(piece, false, [&](Vector left, Vector right) HWY_ATTR {
    hn::StoreU(left, floats, into);
    hn::StoreU(right, floats, into + lanes);
    into += width;
  });
}

// Multiplies the first rows while it unpacks, since the two kinds of work take different parts of a core. It
// keeps the weights for any rows that follow. The sums have the order of `multiply_rows`, so a row gets
// the same bits either way.
template <Coding Kind, bool InPairs, int64_t Rows = unpacking_rows>
HWY_NOINLINE HWY_FLATTEN void multiply_unpacking(const PackedPiece& piece, const StagedRows& rows,
                                                 float* kept) {
  if constexpr (Rows > 1) {
    if (rows.count < Rows) return multiply_unpacking<Kind, InPairs, Rows - 1>(piece, rows, kept);
  }
  using Factor = std::conditional_t<InPairs, Pair, float>;
  Vector sums[Rows][2];
  HWY_UNROLL(8)
  for (int64_t row = 0; row < Rows; ++row) sums[row][0] = sums[row][1] = hn::Zero(floats);
  const float* x = rows.x;
  const auto multiply_step = [&](Vector left, Vector right) HWY_ATTR {
    HWY_UNROLL(8)
    for (int64_t row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(floats, x[row * staged_stride]);
      sums[row][0] = multiply_add<Factor>(factor, left, sums[row][0]);
      sums[row][1] = multiply_add<Factor>(factor, right, sums[row][1]);
    }
    ++x;
  };
  // Many products that wait for one weight would fill the core's queues, so they run a few steps behind.
  constexpr int64_t lag = 4 * width;
  int64_t stored = 0;
  const auto multiply_kept = [&](int64_t place) HWY_ATTR {
    multiply_step(hn::Load(floats, kept + place), hn::Load(floats, kept + place + lanes));
  };
  for_steps<Kind, InPairs>(piece, rows.count > Rows, [&](Vector left, Vector right) HWY_ATTR {
    if constexpr (Rows <= 2) return multiply_step(left, right);
    hn::Store(left, floats, kept + stored);
    hn::Store(right, floats, kept + stored + lanes);
    if (HWY_LIKELY(stored >= lag)) multiply_kept(stored - lag);
    stored += width;
  });
  for (int64_t place = std::max<int64_t>(0, stored - lag); place < stored; place += width)
    multiply_kept(place);
  store_sums(sums, rows.y, rows.y_stride, rows.adds);
}

// Calls `use` with the piece's coding and its kind of step, as constants.
template <class Use>
HWY_INLINE void with_kind_of(const PackedPiece& piece, const Use& use) {
  const auto with_steps = [&]<Coding Kind>() HWY_ATTR {
    if (piece.packing == Packing::bfloat16_pairs) return use.template operator()<Kind, true>();
    use.template operator()<Kind, false>();
  };
  switch (piece.matrix.format.coding) {
    case Coding::int4: return with_steps.template operator()<Coding::int4>();
    case Coding::int8: return with_steps.template operator()<Coding::int8>();
    case Coding::table4: return with_steps.template operator()<Coding::table4>();
    case Coding::mxfp4: return with_steps.template operator()<Coding::mxfp4>();
    case Coding::fp8: return with_steps.template operator()<Coding::fp8>();
  }
}

}  // namespace

void unpack_piece(const PackedPiece& piece, void* into) {
  with_kind_of(piece, [&]<Coding Kind, bool InPairs>()
                          HWY_ATTR { unpack<Kind, InPairs>(piece, static_cast<float*>(into)); });
}

const void* multiply_piece(const PackedPiece& piece, const StagedRows& rows) {
  alignas(64) thread_local std::array<float, longest_piece * width> kept;
  with_kind_of(piece, [&]<Coding Kind, bool InPairs>()
                          HWY_ATTR { multiply_unpacking<Kind, InPairs>(piece, rows, kept.data()); });
  return kept.data();
}

void part_codes(uint32_t* codes, int64_t count) {
  for (uint32_t& word : std::span(codes, count)) {
    // The middle codes of each half change places, and then the two middle bytes do.
    const uint32_t nibbles = (word ^ word >> 4U) & 0x00F000F0U;
    word ^= nibbles | nibbles << 4U;
    const uint32_t middle = (word ^ word >> 8U) & 0x0000FF00U;
    word ^= middle | middle << 8U;
  }
}

}  // namespace patchsweep::model::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::model::simd {

HWY_EXPORT(unpack_piece);
void unpack_piece(const PackedPiece& piece, void* into) { HWY_DYNAMIC_DISPATCH(unpack_piece)(piece, into); }

const void* unpacked_piece(const PackedPiece& piece) {
  alignas(64) thread_local std::array<float, longest_piece * widest_panel> panel;
  unpack_piece(piece, panel.data());
  return panel.data();
}

HWY_EXPORT(multiply_piece);
const void* multiply_piece(const PackedPiece& piece, const StagedRows& rows) {
  return HWY_DYNAMIC_DISPATCH(multiply_piece)(piece, rows);
}

HWY_EXPORT(part_codes);
void part_codes(uint32_t* codes, int64_t count) { HWY_DYNAMIC_DISPATCH(part_codes)(codes, count); }

PackedPiece piece_of(const Product& product, int64_t output, int64_t piece) {
  const int64_t steps = product.panels.steps;
  const int64_t per_step = product.packed->inputs / steps;
  const int64_t first = per_step * piece_start(steps, piece);
  const int64_t end = per_step * piece_start(steps, piece + 1);
  const int64_t panel = product.first_output + output;
  PanelPlace next{panel + product.packed->width, first};
  // After the last panel comes the first one's next piece, and in the end probably the next strip.
  if (output + product.packed->width >= product.outputs)
    next = end < product.packed->inputs ? PanelPlace{product.first_output, end} : PanelPlace{next.output, 0};
  return {*product.packed, product.panels.packing, {panel, first}, end - first, next};
}

}  // namespace patchsweep::model::simd
#endif
