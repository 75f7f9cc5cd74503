#include "jobs/models/job_model.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/arch/config.h"
#include "src/base/log.h"
#include "src/io/edit_record.h"
#include "src/io/encoding.h"
#include "src/io/gguf.h"
#include "src/remote/checksum.h"
#include "src/remote/http.h"
#include "src/text/chat/template_source.h"
#include "src/text/tokenizer/settings.h"
#include "src/weights/open.h"

namespace patchsweep::jobs {
namespace {

// Adds the files' hashes to the model and its record, and returns them. An adapter's are recorded as
// adapter/NAME.
std::vector<std::string> hash_weights(JobModel& model, const weights::OpenedWeights& opened) {
  std::vector<std::string> hashes;
  const auto add = [&](const fs::path& file, const std::string& name) {
    const remote::HashedFile hashed = remote::hash_once(file);
    model.files[file] = hashed;
    model.record.sha256[name] = hashed.sha256;
    hashes.push_back(hashed.sha256);
  };
  const fs::path& folder = model.location.files.folder;
  for (const fs::path& file : opened.checkpoint_files)
    add(file, io::is_gguf(folder) ? file.filename() : file.lexically_relative(folder));
  for (const fs::path& file : opened.adapter_files) add(file, "adapter" / file.filename());
  return hashes;
}

// An edit's directions mean nothing in other weights, though the model would run.
void check_weights_suit_edit(const JobModel& model) {
  const io::EditRecord edit = io::read_edit_record(model.location.files.edit);
  std::map<std::string, std::string> wanted = edit.sha256;
  std::erase_if(wanted, [](const auto& file) { return file.first.ends_with(".json"); });
  if (model.record.sha256 != wanted)
    throw InputError(
        "the edit was made for {}, but {} has other weights; name the right model with `base` under [model], "
        "or "
        "with --base",
        edit.model_name, model.record.base);
}

void hash_small_files(JobModel& model) {
  const ModelFiles& files = model.location.files;
  std::map<std::string, fs::path> named{{"config.json", files.folder / "config.json"},
                                        {"tokenizer.json", files.tokenizer}};
  if (io::is_gguf(files.folder)) named.erase("config.json");
  if (files.tokenizer == files.folder) named.erase("tokenizer.json");
  if (!files.adapter.empty()) named["adapter/adapter_config.json"] = files.adapter / "adapter_config.json";
  for (const char* name : {io::edit_record_file, io::edit_vectors_file}) {
    if (!files.edit.empty()) named[name] = files.edit / name;
  }
  for (const auto& [name, path] : named) {
    model.record.sha256[name] = remote::sha256_of_file(path);
    model.files[path] = {.sha256 = model.record.sha256[name]};
  }
}

// Of the text, so that a copy with other line ends is the same model. A GGUF file is hashed as weights
// instead.
Digest hash_texts(const ModelFiles& files, const std::vector<fs::path>& paths) {
  Hasher hasher;
  for (const fs::path& path : paths)
    hasher.add(path != files.folder && fs::exists(path) ? io::read_text(path) : "");
  return hasher.digest();
}

ModelIdentity identify(const JobModel& model, const std::vector<std::string>& weight_hashes,
                       const std::string& template_arguments) {
  const ModelFiles& files = model.location.files;
  Hasher results;
  results.add(model.dtype, model.architecture.end_tokens,
              hash_texts(files, {files.folder / "config.json", files.tokenizer}));
  for (const std::string& hash : weight_hashes) results.add(hash);
  if (!files.adapter.empty())
    results.add("adapter", hash_texts(files, {files.adapter / "adapter_config.json"}));
  if (const auto& edit = model.architecture.edit)
    results.add("edit", site_names.of(edit->site), edit->scale, edit->layers,
                model.record.sha256.at(io::edit_vectors_file));
  if (model.load.quantize) results.add("quantize", four_bit_names.of(*model.load.quantize));
  if (model.load.uses_long_rope) results.add("long rope");
  const fs::path& folder = files.text_folder;
  std::vector<fs::path> chat_files{folder / "chat_template.jinja", folder / "tokenizer_config.json",
                                   folder / "special_tokens_map.json"};
  const std::optional<text::TemplateSource> chat_template = text::find_chat_template(files);
  if (chat_template && std::ranges::count(chat_files, chat_template->file) == 0)
    chat_files.push_back(chat_template->file);
  return {results.digest(), Hasher().add(template_arguments, hash_texts(files, chat_files)).digest()};
}

// The tokens that start a text and end a reply.
struct BoundaryTokens {
  std::optional<TokenId> start;
  Tokens ends;
};

BoundaryTokens find_boundary_tokens(const JobModel& model) {
  const arch::Architecture config = arch::read_architecture(model.location.files.folder);
  const text::Tokenizer& tokenizer = model.encoder->tokenizer();
  const text::NamedTokens named = text::TokenizerSettings(model.location.files).named_tokens();
  const auto id_of = [&](const char* name) {
    return named.contains(name) ? tokenizer.find_added(named.at(name)) : std::nullopt;
  };
  BoundaryTokens tokens{.ends = config.end_tokens};
  std::ranges::copy(arch::read_generation_end_tokens(model.location.files.folder),
                    std::back_inserter(tokens.ends));

  // A model with no BOS, such as OLMo, was trained on documents that follow an end token.
  const std::optional<TokenId> first_end =
      tokens.ends.empty() ? std::nullopt : std::optional(tokens.ends.front());
  for (const std::optional<TokenId> id :
       {id_of("bos_token"), config.start_token, id_of("eos_token"), first_end}) {
    if (!tokens.start && id && *id >= 0 && *id < config.vocabulary) tokens.start = id;
  }

  // Gemma ends its turn with a token that some of its configs do not list.
  for (const std::optional<TokenId> id : {tokenizer.find_added("<end_of_turn>"), id_of("eos_token")}) {
    if (id) tokens.ends.push_back(*id);
  }
  std::ranges::sort(tokens.ends);
  tokens.ends.erase(std::ranges::unique(tokens.ends).begin(), tokens.ends.end());
  return tokens;
}

Dtype choose_dtype(const study::ModelSpec& spec, const Hardware& hardware) {
  if (spec.dtype == Dtype::bfloat16 && !hardware.has_bfloat16)
    throw InputError(
        "{}: GPUs before Ampere cannot compute in bfloat16; set dtype to \"float32\" or \"auto\"",
        spec.place);
  return spec.dtype.value_or(hardware.is_gpu && hardware.has_bfloat16 ? Dtype::bfloat16 : Dtype::float32);
}

std::string describe_request_changes(const Endpoint& endpoint) {
  std::vector<std::string> parts;
  if (!endpoint.omitted.empty())
    parts.push_back(fmt::format("leaving {} to the server", fmt::join(endpoint.omitted, " and ")));
  if (endpoint.extra_body != Endpoint().extra_body)
    parts.push_back("with " + endpoint.extra_body + " in each request");
  return fmt::format("{}", fmt::join(parts, ", "));
}

// A local server may come back on another port, so only another machine's address is part of the identity.
// Azure retires versions of its API, so the version is not.
JobModel remote_model(const study::ModelSpec& spec) {
  const Endpoint& endpoint = *spec.endpoint;
  const remote::UrlFacts facts =
      at_place(spec.place, [&] { return remote::examine_url(endpoint.address()); });
  Hasher identity;
  identity.add("chat API", spec.name, facts.is_loopback ? "" : endpoint.url);
  if (endpoint.changes_requests()) identity.add(endpoint.omitted, endpoint.extra_body);
  return {.record = {.name = spec.name,
                     .endpoint = endpoint.address(),
                     .request_changes = describe_request_changes(endpoint)},
          .identity = {.of_results = identity.digest()},
          .endpoint = endpoint};
}

remote::ModelLocation locate_without_weights(const study::ModelSpec& spec,
                                             const std::vector<remote::Origin>& kept) {
  remote::ModelRequest request = request_for(spec);
  request.kept = kept;
  const remote::ModelLocation location = at_place(spec.place, [&] { return remote::locate_model(request); });
  // --model may put a whole model in the place of the study's adapter.
  if ((spec.base || spec.base_revision) && !location.base && spec.place != "--model")
    throw InputError(
        "{}: {} has no adapter_config.json and is no exported edit, so it has no base; remove `base` and "
        "`base_revision`",
        spec.place, spec.name);
  return location;
}

void record_origins(store::ModelRecord& record, const remote::ModelLocation& location) {
  record.commit = location.named.commit;
  record.revision = location.named.revision;
  if (!location.named.is_on_hub()) record.folder = io::repair_utf8(location.named.name);
  if (!location.files.edit.empty()) record.edit_of = io::read_edit_record(location.files.edit).model_name;
  if (!location.base) return;
  record.base = location.base->name;
  record.base_commit = location.base->commit;
  record.base_revision = location.base->revision;
}

void add_hub_origins(std::vector<remote::Origin>& origins, const store::ModelRecord& model) {
  for (const remote::Origin& origin : {remote::Origin{model.name, model.revision, model.commit},
                                       remote::Origin{model.base, model.base_revision, model.base_commit}}) {
    if (origin.is_on_hub() && std::ranges::count(origins, origin) == 0) origins.push_back(origin);
  }
}

bool may_use_chat(const study::JobSpec& job) {
  const auto has_chat_source = [](const study::PatchSpec& patch) {
    return std::ranges::any_of(patch.sources, [](const study::SourceSpec& source) {
      return source.has_own_chat && source.chat.value_or(true);
    });
  };
  return job.chat.value_or(true) || std::ranges::any_of(job.patches, has_chat_source);
}

}  // namespace

std::vector<remote::Origin> origins_in(const store::Manifest& manifest) {
  std::vector<remote::Origin> origins;
  for (const store::JobRecord& job : manifest.jobs) add_hub_origins(origins, job.model);
  return origins;
}

remote::ModelRequest request_for(const study::ModelSpec& spec) {
  return {.name = spec.name,
          .relative_to = spec.relative_to,
          .revision = spec.revision,
          .base = spec.base,
          .base_relative_to = spec.base_relative_to,
          .base_revision = spec.base_revision};
}

Tokens JobModel::end_tokens(bool chat) const {
  Tokens tokens = architecture.end_tokens;
  for (const TokenId end : chat ? encoder->ends_of_turn() : Tokens()) {
    if (std::ranges::count(tokens, end) == 0) tokens.push_back(end);
  }
  return tokens;
}

void JobModel::check_files_for(const study::JobSpec& job) const {
  if (may_use_chat(job)) location.check_template_is_known();
  // Ollama may keep the template apart, in a language of its own. A chat model without it would answer
  // otherwise.
  if (const fs::path& file = location.files.folder;
      may_use_chat(job) && io::is_gguf(file) && !text::find_chat_template(location.files))
    throw InputError(
        "{} holds no chat template. If it is a base model, set chat = false; otherwise serve it, and use a "
        "chat API",
        file.string());
  if (job.kind == "generate") location.check_end_tokens_are_known();
}

JobModel JobModel::open(const study::ModelSpec& spec, const Hardware& hardware, bool with_weights,
                        const std::vector<remote::Origin>& kept) {
  if (spec.endpoint) return remote_model(spec);
  // All that can be refused is refused before the weights are downloaded.
  JobModel model{.location = locate_without_weights(spec, kept), .load = spec.load};
  const ModelFiles& files = model.location.files;
  const weights::ModelDescription description = weights::describe_model(files, spec.load);
  model.architecture = description.architecture;
  model.dtype = choose_dtype(spec, hardware);
  model.hardware = hardware;
  // The shard is not needed yet. Asking for one refuses a --tp that cannot split this model.
  arch::shard_of(model.architecture, 0, hardware.tp);
  model.encoder.emplace(files, spec.template_arguments);
  model.record = {.name = spec.name,
                  .family = model.architecture.family,
                  .dtype = dtype_names.of(model.dtype),
                  .layers = model.architecture.layers,
                  .quantization = description.quantization,
                  .uses_long_rope = spec.load.uses_long_rope};
  record_origins(model.record, model.location);

  const BoundaryTokens boundaries = find_boundary_tokens(model);
  std::vector<std::string> weight_hashes;
  if (with_weights) {
    at_place(spec.place, [&] { remote::fetch_weights(model.location); });
    const weights::OpenedWeights opened = weights::open_weights(files, spec.load, model.dtype);
    model.architecture = opened.architecture;
    model.record.quantization = opened.quantization;
    model.has_head_despite_tie = opened.has_head_despite_tie;
    weight_hashes = hash_weights(model, opened);
    if (!files.edit.empty()) at_place(spec.place, [&] { check_weights_suit_edit(model); });
  }
  hash_small_files(model);
  model.architecture.start_token = boundaries.start;
  model.architecture.end_tokens = boundaries.ends;
  model.footprint = arch::largest_footprint(model.architecture, hardware.tp, model.dtype, hardware.is_gpu);
  model.identity = identify(model, weight_hashes, spec.template_arguments);
  return model;
}

StudyModels::Key StudyModels::key_of(const study::ModelSpec& spec) {
  const Endpoint endpoint = spec.endpoint.value_or(Endpoint());
  Hasher hasher;
  hasher.add(spec.name, spec.relative_to.string(), spec.revision, spec.template_arguments);
  hasher.add(spec.base.value_or(""), spec.base_relative_to.string(), spec.base_revision.value_or(""));
  hasher.add(spec.dtype ? dtype_names.of(*spec.dtype) : "", endpoint.address(), endpoint.omitted,
             endpoint.extra_body);
  return {hasher.digest(), spec.load};
}

StudyModels::StudyModels(const study::Study& study, const Hardware& hardware, bool with_weights,
                         const std::vector<remote::Origin>& kept) {
  // The study's own model comes last, so that its weights are not downloaded for a study that cannot run.
  for (const study::ModelSpec* spec : specs_of(study)) {
    if (!opened_.contains(key_of(*spec)))
      opened_.emplace(key_of(*spec), JobModel::open(*spec, hardware, with_weights, kept));
  }
  for (const remote::Origin& origin : origins()) {
    if (origin.revision != origin.commit && std::ranges::count(kept, origin) > 0)
      log_info(
          "{} stays at {:.12}, with which this run began; a run in a new folder takes the newest commit of "
          "'{}'",
          origin.name, origin.commit, origin.revision);
  }
}

std::vector<remote::Origin> StudyModels::origins() const {
  std::vector<remote::Origin> origins;
  for (const auto& [key, model] : opened_) add_hub_origins(origins, model.record);
  return origins;
}

std::vector<const study::ModelSpec*> StudyModels::specs_of(const study::Study& study) {
  std::vector<const study::ModelSpec*> specs;
  for (const study::JobSpec& job : study.jobs) {
    if (job.own_model) specs.push_back(&*job.own_model);
  }
  specs.push_back(&study.model);
  return specs;
}

bool StudyModels::has_all_of(const study::Study& study) const {
  const auto is_open = [&](const study::ModelSpec* spec) { return opened_.contains(key_of(*spec)); };
  return std::ranges::all_of(specs_of(study), is_open);
}

BatchBudget choose_budget(const arch::Footprint& footprint, const Hardware& hardware, int64_t reply_tokens) {
  constexpr int64_t step = int64_t{64} << 20;
  constexpr int64_t least = 10 * step;
  // A GPU keeps a quarter of what the weights leave for the CUDA context, the graphs and the allocator's
  // waste.
  const int64_t on_gpu = (hardware.memory_bytes - footprint.weights) * 3 / 4;
  // With fewer replies side by side, a CPU mostly waits for the weights. Other ranks may share its memory.
  constexpr int64_t enough_replies = 16;
  // Recurrent layers leave two fifths of a budget to the replies' states, and the rest has other uses too.
  const int64_t per_reply = reply_tokens * footprint.keys_per_token + 4 * footprint.per_state;
  const int64_t for_replies = std::min(enough_replies * per_reply, hardware.memory_bytes / 8);
  const int64_t on_cpu = std::max(std::min(footprint.weights, hardware.memory_bytes) / 5, for_replies);
  const int64_t wanted = hardware.is_gpu ? on_gpu : on_cpu;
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
