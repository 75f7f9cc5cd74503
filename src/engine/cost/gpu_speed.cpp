#include "src/engine/cost/gpu_speed.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/arch/memory.h"
#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/model/backends/cuda/flash_plan.h"

namespace patchsweep::engine {

namespace {

// clang-format off
constexpr std::array<GpuFigures, 10> known_gpus{{
    // name       GiB  bfloat16  float32  memory  link
    {"t4",         15,        0,     8.1,    320,   16},
    {"v100",       32,        0,    15.7,    900,  150},
    {"a10",        22,      125,    31.2,    600,   32},
    {"a40",        45,      150,    37.4,    696,   32},
    {"a100",       80,      312,    19.5,   2039,  300},
    {"a100-40gb",  40,      312,    19.5,   1555,  300},
    {"l4",         22,      121,    30.3,    300,   32},
    {"l40s",       45,      362,    91.6,    864,   32},
    {"h100",       80,      989,      67,   3350,  450},
    {"h200",      140,      989,      67,   4800,  450}}};
// clang-format on

// What attention is assumed to reach, in TFLOP/s.
struct AttentionRates {
  double prefill;
  double decode;
};

// Our own kernels spend most of their instructions on other things than multiplying.
double unaided_tflops(const GpuFigures& gpu) { return 0.09 * gpu.float32_tflops; }

AttentionRates attention_rates(const GpuFigures& gpu, const arch::Architecture& model, Dtype dtype) {
  const auto kernel = model::cuda::choose_flash_kernel(
      model, {.dim = model.head_dim, .whole_group = model.heads / model.kv_heads}, model::Phase::decode);
  if (dtype != Dtype::bfloat16 || !kernel) return {unaided_tflops(gpu), unaided_tflops(gpu)};
  // Flash attention 2 reaches about a third of an H100's peak. In a decode step, each narrow tile reads its
  // keys from the L2 cache, at about twice the memory's bandwidth, and makes one operation a byte for each
  // query.
  const double flash = gpu.bfloat16_tflops / 3;
  return {flash, std::min(flash, kernel->tile_queries * 2 * gpu.memory_gb_per_second / 1000)};
}

// What the kernels between the products read and write for one row of one layer, on one rank.
double element_wise_bytes(const arch::Architecture& model, Dtype dtype, int tp) {
  constexpr double float_bytes = 4;
  constexpr double segments = 2;  // that a row typically sees, each of which gets a copy of its queries
  const auto operand_bytes = static_cast<double>(bytes_of(dtype));
  const double norms = 2 * model.hidden * ((model.norm_after ? 5 : 3) * float_bytes + operand_bytes);
  const double rope = (model.heads + 2 * model.kv_heads) * model.head_dim * (float_bytes + operand_bytes);
  const double copies_and_merge = 2 * segments * model.heads * model.head_dim * operand_bytes;
  const arch::LayerSpec& top = model.layer_specs.back();
  const double gate = (model.gated_mlp ? 3 : 2) * top.active_width() * operand_bytes;
  const double mixing = top.experts ? 2 * top.experts->active * model.hidden * float_bytes : 0;
  return norms + mixing + (rope + copies_and_merge + gate) / tp;
}

}  // namespace

const GpuFigures& gpu_named(std::string_view name) {
  const auto found = std::ranges::find(known_gpus, lower(name), &GpuFigures::name);
  if (found != known_gpus.end()) return *found;
  throw InputError("--gpu: there are no figures for '{}'; choose the most like it from: {}", name,
                   fmt::join(names_of(known_gpus), ", "));
}

const GpuFigures* recognize_gpu(std::string_view device_name) {
  const std::string spaced = replace_all(lower(device_name), "-", " ");
  const std::vector<std::string_view> words = split(spaced, ' ');
  const auto is_said = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const GpuFigures* found = nullptr;
  // A longer name stands after the one that it narrows down.
  for (const GpuFigures& gpu : known_gpus) {
    if (std::ranges::all_of(split(gpu.name, '-'), is_said)) found = &gpu;
  }
  return found;
}

// A product takes as long as the slower of its arithmetic and the reading of its weights.
Speed gpu_speed(const GpuFigures& gpu, const arch::Architecture& model, Dtype dtype, int tp) {
  const auto seconds_to_multiply = [&](double tflops) { return 2 / (tflops * 1e12 * tp); };
  const double peak = dtype == Dtype::bfloat16 ? gpu.bfloat16_tflops : gpu.float32_tflops;
  const double multiplying = seconds_to_multiply(gpu_share_of_arithmetic * peak);
  const double bytes_per_second = gpu.memory_gb_per_second * 1e9 * gpu_share_of_bandwidth;
  const double reading = static_cast<double>(bytes_of(dtype)) / (bytes_per_second * tp);
  const AttentionRates attention = attention_rates(gpu, model, dtype);
  // Our own kernel for experts reads its operands from the caches, and in float32 it has no tensor cores.
  // Unpacking takes more instructions than the product does.
  const std::optional<arch::PackedFormat> format = arch::format_of_mlps(model);
  const double expert_share = dtype != Dtype::bfloat16 ? 0.02 : format ? 0.04 : 0.12;
  constexpr double seconds_to_start_a_stage = 30e-6;  // six kernels

  Work each{
      .further_products = multiplying,
      .expert_products = seconds_to_multiply(expert_share * peak) - multiplying,
      .attention = seconds_to_multiply(attention.prefill),
      .decode_attention = seconds_to_multiply(attention.decode) - seconds_to_multiply(attention.prefill),
      .unaided = seconds_to_multiply(unaided_tflops(gpu)),
      .keys = reading,
      .stages = seconds_to_start_a_stage,
      .rows = element_wise_bytes(model, dtype, tp) / 2 / bytes_per_second};
  const double reading_weights = format ? format->bytes_per_weight() / (bytes_per_second * tp) : reading;
  for (size_t size = 0; size < product_rows.size(); ++size)
    each.weights[size] = std::max(reading_weights, multiplying * product_rows[size]);
  if (format && model.expert_count() == 0) {
    // Few rows go through a kernel like the experts'. For many, a matrix is first unpacked in memory.
    for (size_t size = 0; size + 1 < product_rows.size(); ++size)
      each.weights[size] =
          std::max(reading_weights, seconds_to_multiply(expert_share * peak) * product_rows[size]);
    each.weights.back() += reading_weights + 2 * reading;
  }
  // A sum over a ring sends all but one rank's part of the numbers twice.
  const double bytes_sent = 2.0 * (tp - 1) / tp * bytes_of(Dtype::float32);
  each.summed = bytes_sent / (gpu.link_gb_per_second * 1e9 * gpu_share_of_bandwidth);
  return {each};
}

}  // namespace patchsweep::engine
