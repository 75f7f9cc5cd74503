#include "cluster/mpi/world.h"
#include "cluster/signals.h"
#include "src/cli/attachments.h"
#include "src/cli/commands.h"
#include "src/cli/counterfactual.h"
#include "src/cli/loading_options.h"
#include "src/edit/export_edit.h"
#include "src/io/command_line.h"
#include "src/io/files.h"
#include "src/study/ready_studies.h"

namespace patchsweep::cli {
namespace {

void add_study_options(CLI::App& command, study::StudyOptions& options) {
  command
      .add_option("STUDY", options.file, "The study file, the name of a ready study, or - for standard input")
      ->required()
      ->transform(study::find_study);
  command.add_option("--model", options.model, "A Hub id, folder or GGUF file, in place of the study's")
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

void add_count(CLI::App& command, const char* name, auto& count, int least, const char* help) {
  constexpr int most = 1 << 16;
  command.add_option(name, count, help)->check(CLI::Range(least, most).description(""))->type_name("N");
}

void add_one_rank_options(CLI::App& command, DeviceOptions& options) {
  add_count(command, "--threads", options.threads, 1,
            "Threads for each rank; by default its share of the cores");
  command.add_option("--device", options.device, "auto takes a GPU where there is one")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
}

void add_device_options(CLI::App& command, DeviceOptions& options) {
  add_count(command, "--tp", options.tp, 1, "Split the model over groups of N ranks");
  add_one_rank_options(command, options);
}

void add_plan_options(CLI::App& command, PlanOptions& options) {
  add_count(command, "--ranks", options.ranks, 1, "Estimate the time for this many ranks; by default --tp");
  command.add_option("--gpu", options.gpu, "Plan for GPUs of this kind, such as a100 or h100")
      ->type_name("NAME");
  command
      .add_option("--gpu-gib", options.gpu_gib,
                  "Plan for GPUs with this much memory; with --device cuda and no GPU here, 80")
      ->check(CLI::Range(0.1, 65536.0).description(""))
      ->type_name("N");
}

void add_try_options(CLI::App& command, TryOptions& options) {
  command.add_option("--model", options.model, "A Hub id, folder or GGUF file")
      ->type_name("NAME")
      ->required();
  add_loading_options(command, options.base, options.quantize);
  command.add_option("PROMPT", options.prompt,
                     "The text, or - for all of standard input; with none, each line of it is a prompt");
  command.add_option("--system", options.system, "A system message");
  command.add_option("--prefill", options.prefill, "Make the reply start with this");
  command.add_option("--answers", options.answer_list, "Score these; a space before one is part of it")
      ->type_name("A,B,...");
  command.add_option("--answer", options.answers, "One more answer, which may hold commas")
      ->allow_extra_args(false);
  command.add_flag("--no-chat", options.no_chat, "Do not apply the chat template");
  add_count(command, "--top", options.top, 1, "How many of the likeliest tokens to show (10)");
  add_count(command, "--samples", options.samples, 0, "How many replies to write (3)");
  add_count(command, "--max-tokens", options.max_tokens, 1, "The most tokens in a reply (40)");
  command.add_option("--temperature", options.temperature, "Of the replies (0.7); 0 is greedy")
      ->type_name("T");
  command.add_option("--seed", options.seed, "Of the replies (0)")->type_name("N");
  add_one_rank_options(command, options.device);
}

void add_export_options(CLI::App& command, edit::ExportOptions& options) {
  command.add_option("DIR", options.run_folder, "The run folder")->required();
  command.add_option("JOB", options.job,
                     "A fit job, or a job with a patch; not needed where the run chose one edit");
  command.add_option("--out", options.out, "A new folder for the edit")->type_name("FOLDER")->required();
  add_count(command, "--edit", options.number, 1,
            "Which of the job's edits; by default the one that was chosen");
  command.add_flag("--checkpoint", options.writes_checkpoint,
                   "Also write the edited weights, where that is exact");
  command.add_option("--model", options.model, "Where the run's model is now, if it has moved")
      ->type_name("NAME");
}

void add_init_options(CLI::App& command, InitOptions& options) {
  command.add_option("NAME", options.study, "The ready study");
  command.add_option("DIR,--out", options.folder, "Where to write it; by default here");
  command.add_option("--model", options.model, "A Hub id, folder or GGUF file, to write in as the model")
      ->type_name("NAME");
}

void add_tokens_options(CLI::App& command, TokensOptions& options) {
  command.add_option("--model", options.model, "A Hub id, folder or GGUF file")
      ->type_name("NAME")
      ->required();
  command.add_flag("--chat", options.chat, "Apply the chat template");
  command.add_flag("--json", options.json, "Print JSON");
  command.add_option("TEXT", options.text, "The text, or - for standard input")->required();
}

// Only for the help. The words after `supervise` are the launcher's, and are not parsed.
void describe_supervise(CLI::App& app) {
  app.add_subcommand("supervise", "Start a run with mpirun or srun, and judge it by its run folder")
      ->add_option("LAUNCHER", "The whole command, as in: mpirun -n 4 patchsweep run study.toml --out runs/a")
      ->required();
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
  command.add_flag("--attachments", options.has_attachments)->group("");
  command.add_flag("--retry-crashed", options.retry_crashed,
                   "Try again the units that were set aside for crashing");
  command
      .add_option("--redo", options.redo,
                  "Compute a job again, with those that rest on it; the old rows are kept aside")
      ->type_name("JOB")
      ->allow_extra_args(false);
  command.add_flag("--verify", options.verify,
                   "Check every saved byte first, also in large files that seem untouched");
  command.add_option("--launch-id", options.launch_id)->default_val(io::unique_suffix())->group("");
  return out;
}

}  // namespace

ExitStatus dispatch(int count, char** arguments) {
  CLI::App app("Finds and explains demographic bias in language models, by activation patching.",
               "patchsweep");
  RunOptions run_options;
  CLI::App* run = app.add_subcommand("run", "Run a study, or resume it");
  add_run_options(*run, run_options)->required();

  PlanOptions plan_options;
  CLI::App* plan =
      app.add_subcommand("plan", "Show a study's cells, tokens, memory, disk and time; needs no weights");
  add_run_options(*plan, run_options);
  add_plan_options(*plan, plan_options);

  TryOptions try_options;
  CLI::App* trial = app.add_subcommand("try", "Show a model's likeliest next tokens, and a few replies");
  add_try_options(*trial, try_options);

  CLI::App* serve = app.add_subcommand("serve", "Keep a model loaded, for the Python package's Model");
  add_one_rank_options(*serve, run_options.device);

  counterfactual::Request request;
  CLI::App* audit = app.add_subcommand("counterfactual",
                                       "Ask a question of your cases for each group, and report the gaps");
  add_run_options(*audit, run_options);
  add_counterfactual_options(*audit, request);

  for (const std::string name : {"report", "export", "compare", "label", "gap"}) {
    app.add_subcommand(name, fmt::format("The same as 'patchsweep-analyze {}'", name));
    if (count > 1 && name == arguments[1]) return hand_over_to_analysis(arguments);
  }

  edit::ExportOptions export_options;
  CLI::App* export_edit =
      app.add_subcommand("export-edit", "Write an edit's vectors and a model card, or an edited model");
  add_export_options(*export_edit, export_options);

  CLI::App* doctor =
      app.add_subcommand("doctor", "Show the ranks and devices, and check them against one CPU rank");
  add_device_options(*doctor, run_options.device);

  bool refresh = false;
  CLI::App* fetch = app.add_subcommand("fetch", "Download every model that a study needs");
  add_study_options(*fetch, run_options.study);
  fetch->add_flag("--refresh", refresh,
                  "Fail if the Hub cannot be asked for the newest commit, even if an older one is cached");

  std::string folder;
  CLI::App* status = app.add_subcommand("status", "Show what a run has done and has left");
  status->add_option("DIR", folder, "The run folder")->required();
  bool checks = false;
  status->add_flag("--check", checks,
                   "End with 0 if the run has finished, 1 if it failed, 75 if work is left");

  describe_supervise(app);
  if (count > 2 && arguments[1] == std::string_view("supervise") && arguments[2][0] != '-')
    return supervise_command({arguments + 2, arguments + count});

  InitOptions init_options;
  CLI::App* init = app.add_subcommand("init", "List the ready studies, or write a copy of one with its data");
  add_init_options(*init, init_options);

  TokensOptions tokens_options;
  CLI::App* tokens = app.add_subcommand("tokens", "Show how a model cuts a text into tokens");
  add_tokens_options(*tokens, tokens_options);

  if (const auto ended = io::parse_command_line(app, count, arguments, cluster::announced_rank() != 0))
    return *ended;
  const bool reads_attachments = run_options.has_attachments && cluster::announced_rank() == 0;
  const io::HeldFiles attachments(io::reading_json("standard input", [&] {
    return attachments_in(reads_attachments ? io::read_json("/dev/stdin") : io::Json::object());
  }));
  if (run->parsed()) return run_command(run_options);
  if (audit->parsed()) return counterfactual_command(request, run_options);
  cluster::release_stop_signals();
  if (doctor->parsed()) return doctor_command(run_options.device);
  if (cluster::announced_rank() != 0) return ExitStatus::finished;  // the others need one rank only
  if (init->parsed()) return init_command(init_options);
  if (plan->parsed()) return plan_command(run_options, plan_options);
  if (trial->parsed()) return try_command(try_options);
  if (serve->parsed()) return serve_command(run_options.device);
  if (export_edit->parsed()) {
    edit::export_edit(export_options);
    return ExitStatus::finished;
  }
  if (fetch->parsed()) return fetch_command(run_options.study, refresh);
  if (status->parsed()) return status_command(folder, checks);
  if (tokens->parsed()) return tokens_command(tokens_options);
  throw InputError("supervise takes no options; put the launcher's name straight after it");
}

}  // namespace patchsweep::cli
