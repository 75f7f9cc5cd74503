#pragma once

#include <variant>

#include "src/model/backends/cuda/attention_kernels.h"
#include "src/model/backends/cuda/expert_kernels.h"
#include "src/model/backends/cuda/packed_kernels.h"
#include "src/model/backends/cuda/recurrent_kernels.h"
#include "src/model/backends/cuda/row_kernels.h"

namespace patchsweep::model::cuda {

using AnyKernel = std::variant<
    LookUp<PlainRows<float>>, LookUp<PlainRows<Bfloat16>>, LookUp<PackedRows>, Unpack<float>,
    Unpack<Bfloat16>, PackedProduct<float, float>, PackedProduct<Bfloat16, float>,
    PackedProduct<Bfloat16, Bfloat16>, CopyRows, EditRows, AddAndNorm<float>, AddAndNorm<Bfloat16>,
    Gate<float>, Gate<Bfloat16>, ClampedSwiglu<float>, ClampedSwiglu<Bfloat16>, KeepLikeliest, SquareSums,
    RopeAndStore<float>, RopeAndStore<Bfloat16>, MergeAttention, Attend<float, largest_usual_head>,
    Attend<Bfloat16, largest_usual_head>, Attend<float, largest_head>, Attend<Bfloat16, largest_head>,
    SigmoidGate<float>, SigmoidGate<Bfloat16>, StoreRecords<float>, StoreRecords<Bfloat16>, DeltaSteps<float>,
    DeltaSteps<Bfloat16>, NormAndGate<float>, NormAndGate<Bfloat16>, Route, CountChoices, ListChoices,
    ExpertProduct<float, PlainRows<float>, float>, ExpertProduct<float, PackedRows, float>,
    ExpertProduct<Bfloat16, PlainRows<Bfloat16>, Bfloat16>,
    ExpertProduct<Bfloat16, PlainRows<Bfloat16>, float>, ExpertProduct<Bfloat16, PackedRows, Bfloat16>,
    ExpertProduct<Bfloat16, PackedRows, float>, AddExperts>;

// Queues the kernel for tasks 0 to `tasks` - 1, of which there is at least one, on a CUDA stream.
void launch(const AnyKernel& kernel, int64_t tasks, void* stream);

}  // namespace patchsweep::model::cuda
