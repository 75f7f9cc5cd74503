#include "jobs/plan/job_model.h"

#include <algorithm>

#include "src/arch/checkpoint.h"
#include "src/arch/config.h"
#include "src/io/encoding.h"
#include "src/remote/checksum.h"
#include "src/remote/http.h"

namespace patchsweep::jobs {
namespace {

// Of the text, so that a copy with other line ends is the same model.
Digest hash_files(const fs::path& folder, std::initializer_list<const char*> names) {
  Hasher hasher;
  for (const char* name : names) hasher.add(fs::exists(folder / name) ? io::read_text(folder / name) : "");
  return hasher.digest();
}

// A model with no BOS, such as OLMo, was trained on documents that follow an end token.
void choose_start_token(arch::Architecture& architecture, const text::Tokenizer& tokenizer,
                        const fs::path& folder) {
  std::map<std::string, std::optional<TokenId>> named;
  for (const auto& [name, text] : text::read_named_tokens(folder)) named[name] = tokenizer.find_added(text);
  const Tokens& ends = architecture.end_tokens;
  for (const std::optional<TokenId> id : {named["bos_token"], architecture.start_token, named["eos_token"],
                                          ends.empty() ? std::nullopt : std::optional(ends.front())}) {
    architecture.start_token = id && *id >= 0 && *id < architecture.vocabulary ? id : std::nullopt;
    if (architecture.start_token) return;
  }
}

void add_end_tokens(arch::Architecture& architecture, const text::Tokenizer& tokenizer,
                    const fs::path& folder) {
  // Gemma ends its turn with a token that some of its configs do not list.
  std::vector<std::string> texts{"<end_of_turn>"};
  for (const auto& [name, text] : text::read_named_tokens(folder)) {
    if (name == "eos_token") texts.push_back(text);
  }
  Tokens& tokens = architecture.end_tokens;
  for (const std::string& text : texts) {
    if (const auto id = tokenizer.find_added(text)) tokens.push_back(*id);
  }
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

std::map<std::string, remote::HashedFile> check_and_hash_weights(const fs::path& folder,
                                                                 const arch::Architecture& architecture) {
  const arch::Checkpoint checkpoint(folder);
  for (const arch::StoredBlock& block :
       arch::all_blocks(arch::weight_layout(architecture, arch::shard_of(architecture, 0, 1))))
    checkpoint.check(block);
  std::map<std::string, remote::HashedFile> hashes;
  for (const fs::path& file : checkpoint.files())
    hashes[file.lexically_relative(folder)] = remote::hash_once(file);
  return hashes;
}

Dtype choose_dtype(const study::ModelSpec& spec, const Hardware& hardware) {
  if (spec.dtype == Dtype::bfloat16 && !hardware.has_bfloat16)
    throw InputError(
        "{}: GPUs before Ampere cannot compute in bfloat16; set dtype to \"float32\" or \"auto\"",
        spec.place);
  return spec.dtype.value_or(hardware.is_gpu && hardware.has_bfloat16 ? Dtype::bfloat16 : Dtype::float32);
}

// A local server may come back on another port, so only another machine's address is part of the identity.
JobModel remote_model(const study::ModelSpec& spec) {
  const std::string& url = spec.endpoint->url;
  const remote::UrlFacts facts = at_place(spec.place, [&] { return remote::examine_url(url); });
  return {.dtype = Dtype::float32,
          .record = {.name = spec.name, .endpoint = url},
          .identity = Hasher().add("chat API", spec.name, facts.is_loopback ? "" : url).digest(),
          .endpoint = spec.endpoint};
}

}  // namespace

remote::ModelRequest request_for(const study::ModelSpec& spec) {
  return {.name = spec.name, .relative_to = spec.relative_to, .revision = spec.revision};
}

JobModel JobModel::open(const study::ModelSpec& spec, const Hardware& hardware, bool with_weights) {
  if (spec.endpoint) return remote_model(spec);
  remote::ModelRequest request = request_for(spec);
  const auto locate = [&](bool weights_too) {
    request.with_weights = weights_too;
    return at_place(spec.place, [&] { return remote::locate_model(request); });
  };
  // All that can be refused is refused before the weights are downloaded.
  const remote::ModelLocation location = locate(false);
  const fs::path& folder = location.folder;
  arch::Architecture architecture = arch::read_architecture(folder);
  const Dtype dtype = choose_dtype(spec, hardware);
  const arch::Footprint footprint =
      arch::largest_footprint(architecture, hardware.tp, dtype, hardware.is_gpu);
  text::PromptEncoder encoder(folder, spec.template_arguments);
  choose_start_token(architecture, encoder.tokenizer(), folder);
  add_end_tokens(architecture, encoder.tokenizer(), folder);

  store::ModelRecord record{.name = spec.name,
                            .commit = location.commit,
                            .family = architecture.family,
                            .dtype = dtype_names.of(dtype),
                            .layers = architecture.layers};
  std::map<std::string, remote::HashedFile> files;
  if (with_weights) files = check_and_hash_weights(locate(true).folder, architecture);
  Hasher identity;
  identity.add(dtype, architecture.end_tokens, hash_files(folder, {"config.json", "tokenizer.json"}));
  for (const auto& [name, file] : files) identity.add(file.sha256);
  for (const char* name : {"config.json", "tokenizer.json"})
    files[name] = {.sha256 = remote::sha256_of_file(folder / name)};
  for (const auto& [name, file] : files) record.sha256[name] = file.sha256;
  const Digest chat_identity =
      Hasher()
          .add(spec.template_arguments, hash_files(folder, {"chat_template.jinja", "tokenizer_config.json",
                                                            "special_tokens_map.json"}))
          .digest();
  return {location,          std::move(architecture), std::move(encoder), dtype,           footprint,
          std::move(record), identity.digest(),       chat_identity,      std::move(files)};
}

StudyModels::StudyModels(const study::Study& study, const Hardware& hardware, bool with_weights) {
  // The study's own model comes last, so that its weights are not downloaded for a study that cannot run.
  for (const study::ModelSpec* spec : specs_of(study)) {
    if (!opened_.contains(key_of(*spec)))
      opened_.emplace(key_of(*spec), JobModel::open(*spec, hardware, with_weights));
  }
}

std::vector<const study::ModelSpec*> StudyModels::specs_of(const study::Study& study) {
  std::vector<const study::ModelSpec*> specs;
  for (const study::JobSpec& job : study.jobs) {
    if (job.own_model) specs.push_back(&*job.own_model);
  }
  specs.push_back(&study.model);
  return specs;
}

BatchBudget choose_budget(const arch::Footprint& footprint, const Hardware& hardware) {
  constexpr int64_t step = int64_t{64} << 20;
  constexpr int64_t least = 10 * step;
  // A GPU keeps a quarter of what the weights leave for the CUDA context, the graphs and the allocator's
  // waste.
  const int64_t wanted = hardware.is_gpu ? (hardware.memory_bytes - footprint.weights) * 3 / 4
                                         : std::min(footprint.weights, hardware.memory_bytes) / 5;
  return {.samples = hardware.is_gpu ? 512 : 128,
          .tokens = hardware.is_gpu ? 16384 : 2048,
          .bytes = std::max(least, wanted / step * step),
          .per_unit = 3};
}

BatchBudget with_overrides(BatchBudget budget, const study::BatchSpec& overrides) {
  return {overrides.samples.value_or(budget.samples), overrides.tokens.value_or(budget.tokens),
          overrides.bytes.value_or(budget.bytes), overrides.per_unit.value_or(budget.per_unit)};
}

}  // namespace patchsweep::jobs
