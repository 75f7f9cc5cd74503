#include "src/store/api_usage.h"

#include <fmt/ranges.h>

#include <set>

#include "src/base/strings.h"
#include "src/store/row_label.h"

namespace patchsweep::store {

std::optional<std::string> describe_api_usage(const Results& results, const JobRecord& job) {
  if (job.model.endpoint.empty()) return std::nullopt;
  int64_t answers = 0;
  int64_t uncounted = 0;
  int64_t prompt_tokens = 0;
  int64_t reply_tokens = 0;
  std::map<std::string, int64_t> unusual;
  std::set<std::string> servers;
  for (const BlockSource& block : results.blocks(job.name)) {
    const Columns rows = block.read();
    const StoredLabels labels(rows);
    for (int64_t row = 0; row < block.rows; ++row) {
      if (labels.origin(row) != labels.address(row)) continue;  // a copy, which cost nothing
      // One request scores all of a cell's answers.
      if (!job.answers.empty() && labels.address(row).row % std::ssize(job.answers) != 0) continue;
      const int32_t asked = rows.get(field::prompt_tokens)[row];
      const int32_t written = rows.get(field::n_tokens)[row];
      const std::string& finish = rows.get(field::finish)[row];
      const std::string& server = rows.get(field::served_by)[row];
      ++answers;
      uncounted += asked < 0 || written < 0 ? 1 : 0;
      prompt_tokens += std::max(0, asked);
      reply_tokens += std::max(0, written);
      const bool is_as_asked = finish == "eos" || (finish == "length" && !job.answers.empty());
      if (!is_as_asked) ++unusual[finish];
      if (!server.empty())
        servers.insert(fmt::format("{:.80?}", trim(server + " " + rows.get(field::fingerprint)[row])));
    }
  }
  std::string text =
      fmt::format("{} used {} and {}", format_count(answers, "saved answer"),
                  format_count(prompt_tokens, "prompt token"), format_count(reply_tokens, "reply token"));
  if (uncounted > 0)
    text += fmt::format(", not counting {} that came with no count", format_count(uncounted));
  for (const auto& [finish, count] : unusual)
    text += fmt::format("; {} ended as '{}'", format_count(count), finish);
  return servers.empty() ? text : fmt::format("{}; served by {}", text, fmt::join(servers, ", "));
}

}  // namespace patchsweep::store
