#include "src/store/api_usage.h"

#include <fmt/ranges.h>

#include <set>

#include "src/base/strings.h"

namespace patchsweep {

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
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto number = [&](const char* column) { return rows.get<int32_t>(column)[row]; };
      const auto text = [&](const char* column) { return rows.at(column).text(row); };
      if (number("item") != number("origin_item")) continue;  // a copy, which cost nothing
      ++answers;
      uncounted += number("prompt_tokens") < 0 || number("n_tokens") < 0 ? 1 : 0;
      prompt_tokens += std::max(0, number("prompt_tokens"));
      reply_tokens += std::max(0, number("n_tokens"));
      if (text("finish") != "eos") ++unusual[text("finish")];
      if (!text("served_by").empty())
        servers.insert(fmt::format("{:.80?}", trim(text("served_by") + " " + text("fingerprint"))));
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

}  // namespace patchsweep
