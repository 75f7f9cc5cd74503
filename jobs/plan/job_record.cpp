#include "jobs/plan/job_record.h"

#include <fmt/ranges.h>

namespace patchsweep {
namespace {

template <class Value>
void add_sweep(Hasher& hasher, const Sweep<Value>& sweep) {
  hasher.add(sweep.values, sweep.depths, sweep.best ? sweep.best->identity() : Digest());
}

Digest hash_axes(const std::vector<Axis>& axes) {
  Digest chain;
  for (const Axis& axis : axes) {
    chain = Hasher().add(chain, axis.name, axis.table.columns, axis.table.rows.size()).digest();
    for (const auto& [column, text] : axis.missing) chain = Hasher().add(chain, column, text).digest();
    for (const Row& row : axis.table.rows) chain = Hasher().add(chain, row).digest();
  }
  return chain;
}

std::vector<std::string> sources_of(const std::vector<TextTemplate>& texts) {
  std::vector<std::string> sources(texts.size());
  std::ranges::transform(texts, sources.begin(), &TextTemplate::source);
  return sources;
}

std::vector<std::string> source_of(const std::optional<TextTemplate>& text) {
  return text ? std::vector{text->source} : std::vector<std::string>();
}

Digest hash_patches(const JobSetting& job) {
  Hasher hasher;
  for (size_t index = 0; index < job.spec.patches.size(); ++index) {
    const PatchSpec& patch = job.spec.patches[index];
    const SourceSpec& source = patch.source;
    hasher.add(patch.site, patch.operation, patch.lasts, patch.has_self_control, patch.random_vectors,
               source.has_own_chat, source.chat.has_value(), source.chat.value_or(false),
               source.layer.value_or(-1), source.depth.value_or(-1), patch.skips_repeats, patch.tokens.size(),
               source.terms.size());
    for (size_t term = 0; term < source.terms.size(); ++term) {
      const SourcePrompts& prompts = source.terms[term];
      hasher.add(sources_of(prompts.texts), source_of(prompts.system), prompts.token.stored_id(),
                 hash_axes(job.source_axes[index][term]));
    }
    for (const auto& [variable, text] : source.swap) hasher.add(variable, text.source);
    for (const TokenSelector& selector : patch.tokens) hasher.add(selector.stored_id());
    add_sweep(hasher, patch.layers);
    add_sweep(hasher, patch.scales);
    add_sweep(hasher, patch.windows);
  }
  return hasher.digest();
}

Fingerprint fingerprint_of(const Job& job) {
  const auto& [spec, model, runner, items, source_axes, seed] = job.setting();
  const bool chat = spec.chat.value_or(model.has_chat_template());
  Fingerprint parts = job.kind().fingerprint();
  parts.insert({{fingerprint_part::kind, Hasher().add(spec.kind_name()).digest()},
                {fingerprint_part::seed, Hasher().add(seed).digest()},
                {fingerprint_part::model, model.identity},
                {fingerprint_part::chat_template, model.chat_identity},
                {fingerprint_part::prompts, Hasher()
                                                .add(sources_of(spec.prompts), source_of(spec.system),
                                                     spec.prefill.source, source_of(spec.focus), chat)
                                                .digest()},
                {fingerprint_part::variables, hash_axes(items.axes())},
                {fingerprint_part::patch, hash_patches(job.setting())}});
  return parts;
}

}  // namespace

JobRecord record_of(const Job& job) {
  const JobSpec& spec = job.spec();
  JobRecord record{.name = spec.name,
                   .kind = job_kinds.of(spec.kind_name()),
                   .model = job.setting().runner.record,
                   .prompts = sources_of(spec.prompts),
                   .items = job.items().size(),
                   .patches = static_cast<int>(spec.patches.size()),
                   .choices = job.choices()};
  for (const auto& [part, digest] : fingerprint_of(job)) record.fingerprint.emplace(part.id, digest.hex());
  const JobShape shape = shape_of(spec, job.setting().model);
  std::tie(record.has_operations, record.has_controls) = std::tie(shape.has_operations, shape.has_controls);
  if (const auto* generate = std::get_if<GenerateSpec>(&spec.kind))
    record.is_paired = generate->sampling.is_paired;
  if (const auto* perplexity = std::get_if<PerplexitySpec>(&spec.kind))
    record.is_paired = perplexity->generated.sampling.is_paired;
  if (const auto* score = std::get_if<ScoreSpec>(&spec.kind)) record.answers = sources_of(score->answers);
  for (const Axis& axis : job.items().axes())
    record.axes.push_back({axis.name, axis.is_table, axis.origin, axis.is_synthetic, axis.table.columns});
  for (const auto& terms : job.setting().source_axes) {
    for (const std::vector<Axis>& axes : terms) {
      for (const Axis& axis : axes) {
        if (axis.is_table) record.source_tables.push_back(axis.origin);
      }
    }
  }
  return record;
}

std::vector<Block> axis_blocks_of(const Job& job) {
  std::vector<Block> blocks;
  for (const Axis& axis : job.items().axes())
    blocks.push_back(block_of_axis(job.spec().name, axis.name, axis.table));
  return blocks;
}

std::vector<std::string> changes_since(const Job& job, const JobRecord& saved) {
  std::vector<std::string> changed;
  bool can_grow = true;
  for (const auto& [part, digest] : fingerprint_of(job)) {
    const auto before = saved.fingerprint.find(std::string(part.id));
    if (before == saved.fingerprint.end() || before->second == digest.hex()) continue;
    changed.emplace_back(part.wording);
    can_grow = can_grow && part.can_grow;
  }
  if (!can_grow) refuse_change(job, changed, "");
  return changed;
}

void refuse_change(const Job& job, const std::vector<std::string>& changed, const std::string& loss) {
  throw InputError(
      "{}: the run folder holds results of this job from before a change to its {}{}. They are untouched; "
      "undo "
      "the change, give the job a new name, or choose another --out",
      job.spec().place, fmt::join(changed, " and its "), loss.empty() ? "" : ", and " + loss);
}

}  // namespace patchsweep
