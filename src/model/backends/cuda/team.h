#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

// What our CUDA kernels are written with. nvcc compiles their bodies for the GPU. Any other compiler compiles
// the same bodies for the CPU, where the tests run them.
//
// A kernel is a struct of its arguments. Its call operator does one task, such as one row, with a team of
// threads:
//
//   team.lane            this thread's place in the team
//   Team::size           how many there are: half a warp, a warp or a block on a GPU, and any number on a CPU
//   Team::pack           how many neighbouring numbers a thread takes at a time; see packs.h
//   team.sum(number)     the sum of every thread's number, in a fixed order; all threads call it together
//   team.multiply_add    one product on a warp's tensor cores, if it has them; see tile_product.h

#ifdef __CUDACC__
#include <cuda_bf16.h>
#define PATCHSWEEP_ON_DEVICE __device__ __forceinline__
#define PATCHSWEEP_UNROLL _Pragma("unroll")
#define PATCHSWEEP_KEEP_LOOP _Pragma("unroll 1")  // for a loop of so few turns that unrolling costs more
#else
#define PATCHSWEEP_ON_DEVICE inline
#define PATCHSWEEP_UNROLL
#define PATCHSWEEP_KEEP_LOOP
#endif

namespace patchsweep::model::cuda {

inline constexpr int warp_size = 32;
inline constexpr int block_size = 256;
inline constexpr float log2_of_e = 1.44269504F;

// The upper half of a float32.
struct Bfloat16 {
  uint16_t bits;
};

PATCHSWEEP_ON_DEVICE float float_with_bits(uint32_t bits) {
  float number = 0;
  memcpy(&number, &bits, sizeof number);
  return number;
}

PATCHSWEEP_ON_DEVICE uint32_t bits_of(float number) {
  uint32_t bits = 0;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

struct Division {
  int quotient;
  int remainder;
};

// A GPU has no instruction for this, and takes several times as long in 64 bits. `number` is below 2^31.
PATCHSWEEP_ON_DEVICE Division divide(int64_t number, int divisor) {
  const auto quotient = static_cast<int>(static_cast<uint32_t>(number) / static_cast<uint32_t>(divisor));
  return {quotient, static_cast<int>(number) - quotient * divisor};
}

// A GPU's own exponential and reciprocal are good to about six digits.
PATCHSWEEP_ON_DEVICE float sigmoid(float x) {
#ifdef __CUDACC__
  return __fdividef(1, 1 + __expf(-x));
#else
  return 1 / (1 + expf(-x));
#endif
}

PATCHSWEEP_ON_DEVICE float widen(float number) { return number; }
PATCHSWEEP_ON_DEVICE float widen(Bfloat16 number) { return float_with_bits(uint32_t{number.bits} << 16U); }

PATCHSWEEP_ON_DEVICE void store(float number, float& into) { into = number; }

// Rounds to the nearest, and a tie to the even one. A NaN stays one.
PATCHSWEEP_ON_DEVICE void store(float number, Bfloat16& into) {
#ifdef __CUDACC__
  into.bits = __bfloat16_as_ushort(__float2bfloat16_rn(number));
#else
  const uint32_t bits = bits_of(number);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  into.bits = is_nan ? 0x7FC0U : static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
#endif
}

// Two numbers rounded so, with the first in the lower half of the word.
PATCHSWEEP_ON_DEVICE uint32_t pair_of(float first, float second) {
  Bfloat16 lower{};
  Bfloat16 upper{};
  store(first, lower);
  store(second, upper);
  return lower.bits | uint32_t{upper.bits} << 16U;
}

}  // namespace patchsweep::model::cuda
