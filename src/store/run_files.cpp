#include "src/store/run_files.h"

#include <algorithm>

#include "src/base/error.h"
#include "src/store/axis_tables.h"

namespace patchsweep::store {
namespace {

// A run of the first release has no id, so the time of its first launch stands in. Two copies of one run have
// the same id, but may have gone on with different studies, which their jobs' fingerprints show.
bool are_of_one_run(const Manifest& first, const Manifest& second) {
  if (!first.run_id.empty() && !second.run_id.empty() && first.run_id != second.run_id) return false;
  if (!first.launches.empty() && !second.launches.empty() &&
      first.launches[0].started != second.launches[0].started)
    return false;
  return std::ranges::all_of(first.jobs, [&](const JobRecord& job) {
    const JobRecord* other = second.find_job(job.name);
    return other == nullptr || other->revision != job.revision || other->fingerprint == job.fingerprint;
  });
}

}  // namespace

fs::path merged_file_of(const fs::path& run_folder) { return run_folder / "results.h5"; }
fs::path segment_folder_of(const fs::path& run_folder) { return run_folder / "segments"; }

std::vector<fs::path> result_files_of(const fs::path& run_folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(segment_folder_of(run_folder), absent)) {
    if (entry.path().extension() == ".h5" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  // Looked for last, since it appears before the segments go.
  if (fs::exists(merged_file_of(run_folder))) files.push_back(merged_file_of(run_folder));
  std::ranges::sort(files);
  return files;
}

ResultFile open_together(const std::vector<fs::path>& files) {
  ResultFile together;
  std::vector<ResultFile> opened;
  for (const fs::path& path : files) {
    ResultFile file = ResultFile::open(path);
    for (size_t earlier = 0; earlier < opened.size(); ++earlier) {
      if (are_of_one_run(opened[earlier].manifest, file.manifest)) continue;
      throw InputError(
          "{} and {} belong to different runs, as when one run is copied over another. Both are untouched; "
          "copy each run into a folder of its own",
          files[earlier].string(), path.string());
    }
    if (file.manifest.sequence >= together.manifest.sequence) together.manifest = file.manifest;
    opened.push_back(std::move(file));
  }
  for (ResultFile& file : opened) {
    for (auto& [table, blocks] : file.contents) {
      // A job that grows saves all its rows again at their new places, and one that is redone starts afresh.
      const std::string_view job = job_of_table(table);
      if (file.manifest.revision_of(job) == together.manifest.revision_of(job))
        std::ranges::move(blocks, std::back_inserter(together.contents[table]));
    }
  }
  put_in_order(together.contents);
  return together;
}

// A live run may merge files between our listing and our opening them. A listing that holds still misses
// nothing.
ResultFile open_run(const fs::path& run_folder) {
  constexpr int attempts = 20;
  for (int attempt = 1;; ++attempt) {
    const std::vector<fs::path> files = result_files_of(run_folder);
    if (files.empty())
      throw InputError("{} holds no results; name the folder that 'patchsweep run --out' wrote",
                       run_folder.string());
    const auto has_changed = [&] { return attempt < attempts && result_files_of(run_folder) != files; };
    try {
      ResultFile together = open_together(files);
      if (!has_changed()) return together;
    } catch (const Error&) {
      if (!has_changed()) throw;
    }
  }
}

}  // namespace patchsweep::store
