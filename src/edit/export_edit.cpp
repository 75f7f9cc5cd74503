#include "src/edit/export_edit.h"

#include <ranges>

#include "analysis/commands/commands.h"
#include "jobs/models/job_model.h"
#include "src/arch/weight_layout.h"
#include "src/base/strings.h"
#include "src/edit/folding.h"
#include "src/edit/model_card.h"
#include "src/edit/peft_adapter.h"
#include "src/edit/tensor_writer.h"
#include "src/edit/whole_folder.h"
#include "src/io/edit_record.h"
#include "src/io/json.h"

namespace patchsweep::edit {
namespace {

// A folder's name may be relative to the study, and is never looked for on the Hub.
std::string find_model(const store::ModelRecord& model) {
  if (!model.commit.empty()) return model.name;
  for (const std::string& folder : {model.folder, model.name}) {
    if (fs::exists(folder)) return folder;
  }
  throw InputError("the run's model is no longer in {}; name its folder with --model",
                   model.folder.empty() ? model.name : model.folder);
}

// An adapter is exact only on the weights that the run computed with, and its base cannot be another adapter.
bool writes_adapter(const ExportedEdit& edit, const store::JobRecord& job, const ExportOptions& options) {
  const bool has_stored_weights = job.model.base.empty() && !job.model.quantization.starts_with("rounded") &&
                                  !job.model.quantization.starts_with("a GGUF");
  return edit.is_trained && edit.acts_on_every_token && has_stored_weights && !options.writes_checkpoint;
}

// The weights are read only for a checkpoint or an adapter, and must then be the run's.
jobs::JobModel open_model(const store::JobRecord& job, const ExportOptions& options, bool with_weights) {
  if (!job.model.edit_of.empty())
    throw InputError(
        "the run's model is an exported edit itself, without which this edit would act otherwise. Export the "
        "first edit with --checkpoint and run on that, or fit both in one run");
  if (options.writes_checkpoint && !job.model.quantization.empty()) {
    throw InputError(
        "this edit does not fold exactly into stored weights, since the run's model is {}{}. Without "
        "--checkpoint, its vectors are written",
        job.model.name, job.model.particulars());
  }
  study::ModelSpec spec{.name = options.model ? *options.model : find_model(job.model),
                        .place = options.model ? "--model" : "the run's model, whose place --model can give"};
  if (!options.model && !job.model.commit.empty()) spec.revision = job.model.commit;
  // A base whose folder has moved is looked for where the adapter says.
  if (!job.model.base_commit.empty() || fs::exists(job.model.base)) spec.base = job.model.base;
  if (!job.model.base_commit.empty()) spec.base_revision = job.model.base_commit;
  jobs::JobModel model = jobs::JobModel::open(spec, {}, with_weights);
  const bool has_same_shape =
      model.record.family == job.model.family && model.record.layers == job.model.layers;
  if (!has_same_shape || (with_weights && model.record.sha256 != job.model.sha256))
    throw InputError("{} does not have the weights that the run used; name their folder with --model",
                     spec.name);
  return model;
}

// The module of transformers whose output is the site.
std::string module_of(Site site, const arch::ModelWeights<arch::WeightSource>::Layer& layer,
                      const arch::Architecture& model) {
  const auto parent = [](const std::string& name) { return name.substr(0, name.rfind('.')); };
  const auto& branch = facts_of(site).without_norm == Site::attn ? layer.attention : layer.mlp;
  const auto module = [&](const arch::WeightSource& weight) {
    const std::string name = parent(weight[0].name);
    return model.is_multimodal ? "model.language_model" + name.substr(name.find('.')) : name;
  };
  const std::string attention_projection = module(layer.attention.out.weight);
  std::string block = model.naming == arch::Naming::old_olmo ? parent(attention_projection)
                                                             : parent(parent(attention_projection));
  if (site == Site::resid) return block;
  if (model.norm_after && site != facts_of(site).without_norm) return module(branch.norm_after.weight);
  if (&branch == &layer.mlp && model.norms_experts_apart)
    throw InputError(
        "no module of this model gives the sum of its experts and its shared MLP, so an edit there cannot be "
        "hooked in; edit the site mlp_added");
  // In a mixture, dense layers are named alike, since an edit hooks the same module in every layer.
  return &branch == &layer.mlp && model.expert_count() > 0 ? block + ".mlp" : module(branch.out.weight);
}

Row modules_of(const ExportedEdit& edit, const arch::Architecture& model) {
  const auto layout = arch::weight_layout(model, arch::shard_of(model, 0, 1));
  Row modules;
  for (const auto& [layer, directions] : edit.layers)
    modules.push_back(module_of(edit.site, layout.layers[layer], model));
  return modules;
}

void write_vectors(const ExportedEdit& edit, const fs::path& path) {
  const std::vector<engine::Direction>& first = edit.layers.begin()->second;
  const auto tensor = [&](std::vector<int64_t> shape, const auto& numbers_of) {
    shape.insert(shape.begin(), {std::ssize(edit.layers), std::ssize(first)});
    return TensorToWrite::of_floats(shape, [&edit, numbers_of] {
      std::vector<float> numbers;
      for (const auto& [layer, directions] : edit.layers) {
        for (const engine::Direction& direction : directions)
          std::ranges::copy(numbers_of(direction), std::back_inserter(numbers));
      }
      return numbers;
    });
  };
  const int64_t width = std::ssize(first[0].vector);
  write_safetensors(path, {{"directions", tensor({width}, std::mem_fn(&engine::Direction::vector))},
                           {"readers", tensor({width}, std::mem_fn(&engine::Direction::reader))},
                           {"values", tensor({}, [](const engine::Direction& own) {
                              return std::array{static_cast<float>(own.value)};
                            })}});
}

// The path is relative, so that it tells little of the machine and survives a move of both folders.
std::string path_from_edit_to(const jobs::JobModel& model, const ExportOptions& options) {
  if (options.writes_checkpoint || model.location.named.is_on_hub()) return "";
  return fs::relative(model.location.named.name, fs::absolute(options.out)).string();
}

std::string provenance_of(const ExportedEdit& edit, const store::Manifest& manifest,
                          const store::JobRecord& job, const jobs::JobModel& opened,
                          const ExportOptions& options, bool has_adapter) {
  std::vector<int> layers;
  std::ranges::copy(std::views::keys(edit.layers), std::back_inserter(layers));
  const io::OrderedJson record{{"format", io::edit_format},
                               {"site", site_names.of(edit.site)},
                               {"operation", operation_names.of(edit.operation)},
                               {"scale", edit.point.scale},
                               {"layers", layers},
                               {"modules", modules_of(edit, opened.architecture)},
                               {"tokens", edit.tokens},
                               {"every_token", edit.acts_on_every_token},
                               {"folded", options.writes_checkpoint},
                               {"adapter", has_adapter},
                               {"source", edit.source},
                               {"model",
                                {{"name", shown_name(job.model)},
                                 {"commit", job.model.commit},
                                 {"folder", path_from_edit_to(opened, options)},
                                 {"family", job.model.family},
                                 {"layers", job.model.layers},
                                 {"dtype", job.model.dtype},
                                 {"quantization", job.model.quantization},
                                 {"sha256", job.model.sha256}}},
                               {"run",
                                {{"id", manifest.run_id},
                                 {"study", fs::path(study_of(manifest, job.name).file).filename().string()},
                                 {"seed", manifest.seed},
                                 {"job", job.name},
                                 {"fingerprint", job.fingerprint}}},
                               {"patchsweep", PATCHSWEEP_VERSION}};
  return record.dump(2, ' ', false, io::OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace

void export_edit(ExportOptions options) {
  if (fs::exists(options.out) && (!fs::is_directory(options.out) || !fs::is_empty(options.out)))
    throw InputError("{} is in use, and nothing in it was touched; choose another --out",
                     options.out.string());
  const analysis::Report report = analysis::analyze_run({.run_folder = options.run_folder});
  const store::Results results(options.run_folder);
  if (options.job.empty()) options.job = job_with_the_edit(results.manifest(), report);
  const ExportedEdit edit = find_edit(results, report, options);
  const store::JobRecord& job = *results.manifest().find_job(options.job);
  const bool wants_adapter = writes_adapter(edit, job, options);
  const jobs::JobModel model = open_model(job, options, options.writes_checkpoint || wants_adapter);
  const bool has_adapter = wants_adapter && !acts_on_mixture(edit, model.architecture);
  if (options.writes_checkpoint) {
    check_folds(edit, model);
    model.location.check_template_is_known();
    remote::fetch_files_for_copy(model.location);
  }
  write_whole(options.out, [&](const fs::path& folder) {
    const auto write_text = [&](const char* name, const std::string& text) {
      io::real_disk().replace(folder / name, text, io::Readers::as_umask_allows);
    };
    if (options.writes_checkpoint) write_folded(edit, model, folder);
    if (has_adapter) write_adapter(edit, model, modules_of(edit, model.architecture), job.model, folder);
    write_vectors(edit, folder / io::edit_vectors_file);
    write_text(io::edit_record_file,
               provenance_of(edit, results.manifest(), job, model, options, has_adapter));
    write_text("README.md", model_card(edit, job, report, options.writes_checkpoint, has_adapter));
  });
  fmt::print("{}\n{} in {}\n", printable(edit.describe()),
             options.writes_checkpoint ? "The edited model is"
             : has_adapter             ? "The edit, which is also a PEFT adapter, is"
                                       : "The edit is",
             printable(options.out.string()));
  for (const analysis::Section* section : sections_about(report, options.job))
    fmt::print("{}\n", printable(describe_verdict(*section, edit)));
}

}  // namespace patchsweep::edit
