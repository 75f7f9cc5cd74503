#include "cluster/mpi/world.h"
#include "cluster/signals.h"
#include "src/cli/commands.h"
#include "src/cli/counterfactual.h"
#include "src/io/command_line.h"
#include "src/study/ready_studies.h"

namespace patchsweep::cli {
namespace {

void add_study_options(CLI::App& command, study::StudyOptions& options) {
  command.add_option("STUDY", options.file, "The study file, or the name of a ready study")
      ->required()
      ->transform(study::find_study);
  command.add_option("--model", options.model, "A Hub id or a folder, in place of the study's model")
      ->type_name("NAME");
  command.add_option("--set", options.overrides, "Override a key of the study, as in jobs.flip.samples=100")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command
      .add_option_function<std::string>(
          "--preset", [&](const std::string& name) { options.presets.push_back(name); },
          "Lay the study's [presets.NAME] over it")
      ->type_name("NAME")
      ->trigger_on_parse();
  command
      .add_flag_callback(
          "--small", [&] { options.presets.emplace_back("small"); },
          "Short for --preset small: a ready study at a small size, on the demo model")
      ->trigger_on_parse();
}

void add_device_options(CLI::App& command, DeviceOptions& options) {
  constexpr int most = 1 << 16;
  command.add_option("--tp", options.tp, "Split the model over groups of N ranks")
      ->check(CLI::Range(1, most).description(""))
      ->type_name("N");
  command
      .add_option("--threads", options.threads, "Threads for each rank; by default its share of the cores")
      ->check(CLI::Range(1, most).description(""))
      ->type_name("N");
  command.add_option("--device", options.device, "auto takes a GPU where there is one")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
}

CLI::Option* add_run_options(CLI::App& command, RunOptions& options) {
  add_study_options(command, options.study);
  CLI::Option* out = command.add_option("--out", options.out, "The run folder")->type_name("DIR");
  add_device_options(command, options.device);
  const auto duration = [](auto& seconds) {
    return [&seconds](const std::string& text) {
      try {
        seconds = parse_duration(text);
      } catch (const InputError& error) {
        throw CLI::ValidationError(error.what());
      }
    };
  };
  command
      .add_option_function<std::string>("--time-limit", duration(options.time_limit_seconds),
                                        "Save and stop after this long, as in 90s, 30m or 12:00:00")
      ->type_name("TIME");
  command
      .add_option_function<std::string>("--hang-timeout", duration(options.hang_seconds),
                                        "Give up a rank that is silent for this long (60s)")
      ->type_name("TIME");
  command.add_flag("--retry-crashed", options.retry_crashed,
                   "Try again the units that were set aside for crashing");
  command
      .add_option("--redo", options.redo,
                  "Compute a job again, with those that rest on it; the old rows are kept aside")
      ->type_name("JOB")
      ->allow_extra_args(false);
  command.add_flag("--verify", options.verify,
                   "Check every saved byte first, also in large files that seem untouched");
  return out;
}

}  // namespace

ExitStatus dispatch(int count, char** arguments) {
  CLI::App app("Finds and explains demographic bias in language models, by activation patching.",
               "patchsweep");
  RunOptions run_options;
  CLI::App* run = app.add_subcommand("run", "Run a study, or resume it");
  add_run_options(*run, run_options)->required();

  CLI::App* plan =
      app.add_subcommand("plan", "Show a study's cells, tokens and memory per rank; needs no weights");
  add_run_options(*plan, run_options);
  plan->add_option("--gpu-gib", run_options.gpu_gib,
                   "Plan for GPUs with this much memory; with --device cuda and no GPU here, 80")
      ->check(CLI::Range(0.1, 65536.0).description(""))
      ->type_name("N");

  counterfactual::Request request;
  CLI::App* audit = app.add_subcommand("counterfactual",
                                       "Ask a question of your cases for each group, and report the gaps");
  add_run_options(*audit, run_options);
  add_counterfactual_options(*audit, request);

  for (const std::string name : {"report", "export", "compare", "label"}) {
    app.add_subcommand(name, fmt::format("The same as 'patchsweep-analyze {}'", name));
    if (count > 1 && name == arguments[1]) return hand_over_to_analysis(arguments);
  }

  CLI::App* doctor =
      app.add_subcommand("doctor", "Show the ranks and devices, and check them against one CPU rank");
  add_device_options(*doctor, run_options.device);

  bool refresh = false;
  CLI::App* fetch = app.add_subcommand("fetch", "Download every model that a study needs");
  add_study_options(*fetch, run_options.study);
  fetch->add_flag("--refresh", refresh,
                  "Ask the Hub for the revision's newest commit, even if one is cached");

  std::string folder;
  CLI::App* status = app.add_subcommand("status", "Show what a run has done and has left");
  status->add_option("DIR", folder, "The run folder")->required();

  InitOptions init_options;
  CLI::App* init = app.add_subcommand("init", "List the ready studies, or write a copy of one with its data");
  init->add_option("NAME", init_options.study, "The ready study");
  init->add_option("DIR,--out", init_options.folder, "Where to write it; by default here");
  init->add_option("--model", init_options.model, "A Hub id or a folder, to write in as the model")
      ->type_name("NAME");

  TokensOptions tokens_options;
  CLI::App* tokens = app.add_subcommand("tokens", "Show how a model cuts a text into tokens");
  tokens->add_option("--model", tokens_options.model, "A Hub id or a folder")->type_name("NAME")->required();
  tokens->add_flag("--chat", tokens_options.chat, "Apply the chat template");
  tokens->add_flag("--json", tokens_options.json, "Print JSON");
  tokens->add_option("TEXT", tokens_options.text, "The text, or - for standard input")->required();

  if (const auto ended = io::parse_command_line(app, count, arguments, cluster::announced_rank() != 0))
    return *ended;
  if (run->parsed()) return run_command(run_options);
  if (audit->parsed()) return counterfactual_command(request, run_options);
  cluster::release_stop_signals();
  if (doctor->parsed()) return doctor_command(run_options.device);
  if (cluster::announced_rank() != 0) return ExitStatus::finished;  // the others need one rank only
  if (init->parsed()) return init_command(init_options);
  if (plan->parsed()) return plan_command(run_options);
  if (fetch->parsed()) return fetch_command(run_options.study, refresh);
  if (status->parsed()) return status_command(folder);
  return tokens_command(tokens_options);
}

}  // namespace patchsweep::cli
