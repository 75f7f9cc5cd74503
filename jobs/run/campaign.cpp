#include "jobs/run/campaign.h"

#include <algorithm>
#include <utility>

#include "jobs/plan/job_record.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/base/wire.h"
#include "src/store/api_usage.h"

namespace patchsweep {
namespace {

// Any unit may be at work when a launch is killed. After two such launches it runs alone, and after two more
// it is taken to be the cause.
constexpr int crashes_to_suspect = 2;
constexpr int crashes_to_set_aside = 4;

// So many failures with no success between them are the machine's fault, and not the units'.
constexpr int most_failures_in_a_row = 50;

}  // namespace

Campaign::Campaign(Workload& workload, RunStore& store, const Results* saved, LaunchRecord launch,
                   bool retries_crashed)
    : workload_(workload),
      store_(store),
      manifest_(saved == nullptr ? Manifest() : saved->manifest()),
      scheduler_({.cut = [this](size_t index, const Span& gap) { return job(index).cut(gap); },
                  .is_suspect =
                      [this](const Unit& unit) {
                        return crash_log_.crashes(identity_of(unit)) >= crashes_to_suspect;
                      }}),
      crash_log_(store.folder(), store.disk()),
      progress_(workload, store.folder(), store.disk()) {
  const StudySource& source = workload.study().source;
  auto recorded =
      std::tie(manifest_.study_text, manifest_.overrides, manifest_.presets, manifest_.vocabulary_text);
  const auto given = std::tie(source.text, source.overrides, source.presets, source.vocabulary_text);
  study_changed_ = saved != nullptr && recorded != given;
  recorded = given;
  manifest_.study_file = fs::path(source.file).filename();
  manifest_.planned_jobs.clear();
  for (const JobSpec& spec : workload.study().jobs) manifest_.planned_jobs.push_back(spec.name);
  manifest_.seed = workload.study().seed;
  manifest_.launches.push_back(std::move(launch));
  if (retries_crashed) crash_log_.forgive_all();
  for (size_t index = 0; index < workload.entries().size(); ++index) {
    if (workload.entries()[index].is_ready) open(index, saved);
  }
  if (saved != nullptr) open_ready_jobs();  // a job that only moved its rows is complete already
  progress_.write_status("running");
}

void Campaign::open(size_t index, const Results* saved) {
  const Job& opening = job(index);
  const std::string& name = opening.spec().name;
  Workload::Entry& entry = workload_.entries()[index];
  Hasher identity;
  for (const auto& [part, hash] : record_of(opening).fingerprint) identity.add(hash);
  opened_[index] = identity.digest();
  scheduler_.open(index, opening.items().size(), opening.order().turns_of(entry.saved_spans));

  const auto is_saved = [&](const Axis& axis) {
    return !saved->blocks(axis_table_name(name, axis.name)).empty();
  };
  if (entry.growth) {
    save_growth(index, *saved);
  } else if (manifest_.find_job(name) != nullptr && !std::ranges::all_of(opening.items().axes(), is_saved)) {
    store_.add({manifest_, contents_of(axis_blocks_of(opening))});  // they were in a damaged file
  }
  if (scheduler_.is_complete(index) || opening.spec().kind_name() == JobKindName::perplexity) return;
  for (const Axis& axis : opening.items().axes()) {
    if (axis.is_table) log_info("{}: {}", name, axis.origin);
  }
  for (const ChoiceRecord& choice : opening.choices()) log_info("{}: {}", name, choice.describe());
}

// One file holds the grown job's record and all its rows, so a crash leaves either the old job or the new.
void Campaign::save_growth(size_t index, const Results& saved) {
  const std::unique_ptr<Growth> growth = std::move(workload_.entries()[index].growth);
  const std::string& name = job(index).spec().name;
  JobRecord& record = *std::ranges::find(manifest_.jobs, name, &JobRecord::name);
  const int revision = record.revision + 1;
  record = record_of(job(index));
  record.revision = revision;
  const std::string note =
      fmt::format("{}: the job has grown; {} kept as saved, and only what is new is computed", name,
                  format_count(growth->rows(), "row"));
  manifest_.launches.back().notes.push_back(note);
  ResultFile file{manifest_, contents_of(axis_blocks_of(job(index)))};
  file.contents[name] = growth->blocks(job(index), saved);
  store_.add(std::move(file));
  manifest_changed_ = false;
  log_info("{}", note);
}

void Campaign::open_ready_jobs() {
  const auto is_done = [&](const JobSpec::Dependency& needed) {
    return scheduler_.is_complete(workload_.index_of(needed.job));
  };
  for (size_t index = 0; index < workload_.entries().size(); ++index) {
    if (opened_.contains(index) || !std::ranges::all_of(job(index).spec().dependencies(), is_done)) continue;
    const std::optional<Results> saved = store_.read();
    workload_.make_ready(index, &*saved);
    open(index, &*saved);
  }
}

Digest Campaign::identity_of(const Unit& unit) const {
  return Hasher().add(opened_.at(unit.job), unit.span.begin.item, unit.span.begin.row).digest();
}

std::optional<std::string> Campaign::assign(int group) {
  // A unit of a chat job holds as many requests as the whole run may have open.
  const auto asks_an_api = [&](const auto& entry) {
    return job(entry.second.unit.job).setting().runner.endpoint.has_value();
  };
  if (workload_.study().model.endpoint && std::ranges::any_of(leased_, asks_an_api)) return std::nullopt;
  while (const std::optional<Unit> unit = scheduler_.lease(group)) {
    Leased leased{.unit = *unit};
    std::string obstacle;
    try {
      leased.contents = job(unit->job).contents_of(unit->span);
    } catch (const InputError& error) {
      obstacle = error.what();
    }
    if (crash_log_.crashes(identity_of(*unit)) >= crashes_to_set_aside) {
      obstacle = fmt::format(
          "{} launches died while it was at work; lower [batch] if memory ran out, and add --retry-crashed",
          crashes_to_set_aside);
    }
    if (!obstacle.empty()) {
      scheduler_.set_aside(group);
      set_aside(leased, obstacle);
      continue;
    }
    crash_log_.begin(group, identity_of(*unit));
    progress_.begin(unit->job);
    leased_[group] = std::move(leased);
    return to_wire(job(unit->job).request(leased_[group].contents));
  }
  return std::nullopt;
}

void Campaign::complete(int group, std::string result) {
  const Leased leased = std::move(leased_.extract(group).mapped());
  const size_t index = leased.unit.job;
  save(index, job(index).blocks(leased.contents, from_wire<Columns>(std::move(result))));
  scheduler_.complete(group);
  crash_log_.end(group, true);
  failures_in_a_row_ = 0;
  progress_.complete(index, leased.contents.rows(), Job::work_of(leased.contents),
                     scheduler_.is_complete(index));
  if (scheduler_.is_complete(index)) open_ready_jobs();
}

// A job enters the manifest with its first results. Until then its study may change freely.
void Campaign::save(size_t index, std::vector<Block> results) {
  const bool is_new = manifest_.find_job(job(index).spec().name) == nullptr;
  std::vector<Block> blocks;
  if (is_new) {
    blocks = axis_blocks_of(job(index));
    manifest_.jobs.push_back(record_of(job(index)));
    std::ranges::sort(manifest_.jobs, {}, [&](const JobRecord& record) {
      return workload_.study().find_job(record.name) == nullptr ? 0 : 1 + workload_.index_of(record.name);
    });
    manifest_changed_ = true;
  }
  std::ranges::move(results, std::back_inserter(blocks));
  store_.save(std::move(blocks),
              std::exchange(manifest_changed_, false) ? std::optional(manifest_) : std::nullopt);
}

void Campaign::fail(int group, Failure failure, const std::string& message) {
  const Leased leased = std::move(leased_.extract(group).mapped());
  Job& failing = job(leased.unit.job);
  crash_log_.end(group, false);
  if (failure == Failure::bad_input) throw InputError("{}", message);
  if (failure == Failure::halt)
    throw Error("{}. Finished work is saved; run the same command again to go on", message);
  const Load before = failing.capacity();
  if (failure == Failure::out_of_memory && failing.shrink_below(leased.contents)) {
    scheduler_.give_back(group);
    if (failing.capacity() == before) return;
    const std::string note = fmt::format(
        "{}: {}, so its batches are now half the size of the one that failed; last digits may differ from "
        "another run's",
        failing.spec().name, message);
    log_warning("{}", note);
    manifest_.launches.back().notes.push_back(note);
    manifest_changed_ = true;
    return;
  }
  if (scheduler_.retry(group)) return;
  set_aside(leased, message);
  if (++failures_in_a_row_ == most_failures_in_a_row)
    throw Error("{} units in a row have failed, the last with: {}", most_failures_in_a_row, message);
}

void Campaign::set_aside(const Leased& leased, const std::string& error) {
  const Job& failed = job(leased.unit.job);
  const RowAddress& first = leased.unit.span.begin;
  const std::string rows =
      leased.contents.slices.empty()
          ? ""
          : fmt::format(", {} from row {} of {}", format_count(leased.contents.rows(), "row"), first.row,
                        failed.items().describe(failed.order().item_at(first.item)));
  progress_.set_aside(leased.unit.job, std::max<int64_t>(1, leased.contents.rows()),
                      fmt::format("{}{}: {}", failed.spec().name, rows, error));
}

void Campaign::tick() {
  store_.check();
  progress_.tick();
}

bool Campaign::is_complete() const {
  for (size_t index = 0; index < workload_.entries().size(); ++index) {
    if (!scheduler_.is_complete(index)) return false;
  }
  return true;
}

ExitStatus Campaign::finish() {
  if (study_changed_ && manifest_changed_) {
    manifest_.launches.pop_back();  // it computed nothing
    store_.save({}, manifest_);
  }
  crash_log_.close();
  store_.finish();
  if (const std::optional<Results> saved = workload_.study().model.endpoint ? store_.read() : std::nullopt) {
    for (const JobRecord& record : saved->manifest().jobs) {
      if (const auto usage = describe_api_usage(*saved, record)) log_info("{}: {}", record.name, *usage);
    }
  }
  progress_.write_status(is_complete() ? "finished" : "failed");
  if (is_complete()) {
    log_info("finished; the results are in {}", merged_file_of(store_.folder()).string());
    return ExitStatus::finished;
  }
  throw Error(
      "{} set aside, and the rest is saved. 'patchsweep status {}' shows why; the same command tries again",
      format_count(progress_.failures(), "unit"), store_.folder().string());
}

ExitStatus Campaign::stop() {
  if (is_complete()) return finish();
  store_.flush();
  crash_log_.close();
  progress_.write_status("stopped");
  log_info("stopped on request; finished work is saved, and the same command goes on from here");
  return ExitStatus::work_left;
}

void Campaign::break_off() {
  try {
    store_.flush();
    progress_.write_status("failed");
  } catch (const std::exception& error) {
    log_debug("while ending: {}", error.what());  // the caller reports the first failure
  }
}

}  // namespace patchsweep
