#pragma once

#include "jobs/kinds/kinds.h"

// What generating on local weights and through a chat API have in common.

namespace patchsweep::jobs {

struct GenerateSpec : study::KindSpec {
  int64_t samples = 1;
  Sampling sampling;
  int max_tokens = 0;
  std::vector<std::string> stop;

  // Takes `temperature`, `top_k`, `top_p` and `paired`.
  void parse_sampling(const study::Setting& job);

  int longest_reply() const override { return max_tokens; }

  // Of all that decides a sample beside its cell and the seed.
  void add_to(Hasher& hasher) const {
    hasher.add(sampling.temperature, sampling.top_k, sampling.top_p, max_tokens, stop);
    if (sampling.is_paired) hasher.add("paired");
  }
};

// The most tokens that any of the study's jobs writes in one reply.
int longest_reply(const study::Study& study);

// What writing asks of a batch, in rows and bytes: for each token of a prompt, and for each cell's samples.
sharding::Load load_of_token_before_replies(const arch::Footprint& footprint);
std::vector<sharding::RowGroup> groups_of_samples(const ItemPlan& plan, const GenerateSpec& spec,
                                                  const arch::Footprint& footprint);

// Writes the slice's samples, each of which has so many rows.
engine::GenerateTask task_of_samples(const Slice& slice, const Sampling& sampling, int64_t rows_per_sample);

std::string reply_bytes(std::span<const TokenId> tokens, const text::Tokenizer& tokenizer);

// A kind whose rows are the samples of each cell.
class SamplingKind : public JobKind {
 public:
  // `way` is hashed into every cell's identity, and so is the seed, which makes that the key of the cell's
  // random numbers too.
  SamplingKind(const JobSetting& job, const char* way) : spec(job.spec.own_as<GenerateSpec>()) {
    Hasher hasher;
    spec.add_to(hasher.add(way, job.seed));
    sampling_identity = hasher.digest();
  }

  std::string noun() const final { return "sample"; }
  int most_reply_tokens() const final { return spec.max_tokens; }
  void describe(store::JobRecord& record) const final { record.is_paired = spec.sampling.is_paired; }

  Fingerprint fingerprint() const final {
    return {{fingerprint_part::samples, Hasher().add(spec.samples).digest()},
            {fingerprint_part::sampling, sampling_identity}};
  }

  void label_row(store::Columns& columns, const ItemPlan&, int64_t row_in_cell) const final {
    columns.push(field::sample, row_in_cell);
  }

 protected:
  const GenerateSpec& spec;
  Digest sampling_identity;
};

KindDefinition::Way generating_through_chat();

}  // namespace patchsweep::jobs
