#include <algorithm>
#include <set>

#include "analysis/grouping.h"
#include "analysis/heat_figure.h"
#include "analysis/svg.h"
#include "src/base/strings.h"
#include "src/measure/ranking.h"
#include "src/store/schema.h"

namespace patchsweep {
namespace {

constexpr size_t most_figures = 24;

struct Line {
  std::string role;
  std::string position;  // these two are empty where the items differ
  std::string text;
  std::map<std::vector<int>, Mean> by_layer;

  bool is_focus() const { return role == "first" || role == "middle" || role == "last"; }
};

// Tokens of different items line up by their role, and within a role by their order.
struct LineKey {
  size_t role_order;
  std::string role;
  int64_t ordinal;

  auto operator<=>(const LineKey&) const = default;
};

struct ItemCells {
  struct Scored {
    std::vector<int> layers;
    double score;
  };
  struct Token {
    std::string role;
    std::string text;
    std::vector<std::pair<std::string, Scored>> cells;  // by identity
  };
  std::map<std::vector<int>, Token> by_position;
};

struct Panel {
  std::map<LineKey, Line> lines;
  int64_t items = 0;
  std::string answer;
  std::string item;  // the one being read, with its cells
  ItemCells pending;

  void add_pending(CountedOnce& counted, size_t index) {
    constexpr std::array roles{"prompt", "before", "first", "middle", "last", "after", "prefill"};
    std::map<std::string, int64_t> seen;
    bool counts = false;
    for (const auto& [positions, token] : pending.by_position) {
      const LineKey key{static_cast<size_t>(std::ranges::find(roles, token.role) - roles.begin()), token.role,
                        seen[token.role]++};
      Line& line = lines.try_emplace(key, token.role, format_set(positions), token.text).first->second;
      if (line.position != format_set(positions)) line.position.clear();
      if (line.text != token.text) line.text.clear();
      for (const auto& [identity, cell] : token.cells) {
        if (!counted.is_new(index, identity, cell.layers)) continue;
        line.by_layer[cell.layers].add(cell.score);
        counts = true;
      }
    }
    items += counts ? 1 : 0;
    pending = {};
  }

  // Spans differ in length, so over several items all their middle tokens are one line.
  void join_middles() {
    const auto is_later_middle = [](const auto& entry) {
      return entry.first.role == "middle" && entry.first.ordinal > 0;
    };
    if (items < 2) return;
    for (const auto& entry : lines) {
      if (!is_later_middle(entry)) continue;
      Line& joined = lines.at({entry.first.role_order, "middle", 0});
      joined.position = joined.text = "";
      for (const auto& [layers, mean] : entry.second.by_layer) {
        joined.by_layer[layers].sum += mean.sum;
        joined.by_layer[layers].count += mean.count;
      }
    }
    std::erase_if(lines, is_later_middle);
  }
};

Groups<Panel> collect(const AnalysisSpec& spec, const std::vector<JobRows>& jobs,
                      const std::vector<std::string>& by, int64_t& undefined) {
  enum Field { item, item_row, identity, layer, token, text, role, answer, score };
  const bool hides_text = uses_tables(jobs);
  Groups<Panel> panels;
  CountedOnce counted;
  for (const JobRows& job : jobs) {
    const std::vector<std::string> columns{"item",       JobRows::item_row, JobRows::cell_identity,
                                           "layer",      "token",           "token_text",
                                           "token_role", "answer",          "rewrite_score"};
    scan_grouped(job, spec, by, columns, [&](const GroupedRow& row) {
      const Row& values = row.values;
      const bool is_wanted = spec.target
                                 ? trim(values[answer]) == trim(row.target)
                                 : *parse_integer(values[item_row]) % std::ssize(job.record().answers) == 0;
      if (values[layer].empty() || !is_wanted) return;
      const size_t index = panels.index_of(row.group);
      Panel& panel = panels[index];
      const std::string current = job.record().name + "/" + values[item];
      if (panel.item != current) panel.add_pending(counted, index);
      panel.item = current;
      panel.answer = panel.answer.empty() || panel.answer == values[answer] ? values[answer]
                     : spec.target                                          ? spec.target->source
                                                                            : job.record().answers[0];
      auto& place = panel.pending.by_position
                        .try_emplace(parse_set(values[token]), values[role], hides_text ? "" : values[text])
                        .first->second;
      if (const auto number = parse_number(values[score])) {
        place.cells.push_back({values[identity], {parse_set(values[layer]), *number}});
      } else {
        ++undefined;
      }
    });
  }
  for (size_t index = 0; index < panels.all().size(); ++index) {
    panels[index].add_pending(counted, index);
    panels[index].join_middles();
  }
  return panels;
}

std::string label_of(const Line& line) {
  const std::string name = line.text.empty()         ? fmt::format("({})", line.role)
                           : trim(line.text).empty() ? fmt::format("{:?}", line.text)
                                                     : line.text;
  return shorten(name, 22) + (line.position.empty() ? "" : " · " + shorten(line.position, 12));
}

HeatFigure figure_of(const Panel& panel, std::string title) {
  std::set<std::vector<int>> layers;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& entry : line.by_layer) layers.insert(entry.first);
  }
  HeatFigure figure{.title = std::move(title),
                    .measure = panel.items > 1 ? "mean rewrite score" : "rewrite score"};
  std::ranges::transform(layers, std::back_inserter(figure.layers), format_set);
  for (const auto& [key, line] : panel.lines) {
    figure.tokens.push_back({label_of(line), line.is_focus()});
    auto& values = figure.values.emplace_back();
    for (const std::vector<int>& layer : layers) {
      const auto found = line.by_layer.find(layer);
      values.push_back(found == line.by_layer.end() ? std::nullopt : std::optional(found->second.value()));
    }
  }
  return figure;
}

// "0.41, at layer 18 on ...", over the lines that `considers`.
std::optional<std::string> describe_top(const Panel& panel,
                                        const std::function<bool(const Line&)>& considers) {
  std::optional<std::string> text;
  double best = 0;
  for (const auto& [key, line] : panel.lines) {
    for (const auto& [layers, mean] : line.by_layer) {
      if (!considers(line) || (text && mean.value() <= best)) continue;
      best = mean.value();
      const std::string token = !line.text.empty()       ? fmt::format("{:?}", line.text)
                                : !line.position.empty() ? "token " + line.position
                                : line.is_focus()        ? fmt::format("the span's {} token", line.role)
                                                         : fmt::format("a token of the role '{}'", line.role);
      text = fmt::format("{:.3f}, at layer {} on {}", best, format_set(layers), token);
    }
  }
  return text;
}

}  // namespace

Section analyze_heatmap(const AnalysisSpec& spec, const std::vector<JobRows>& jobs) {
  // Cells that differ in these are never averaged.
  std::vector<std::string> by = spec.by.value_or(std::vector<std::string>());
  const size_t asked_for = by.size();
  for (const char* column : {"patch", "site", "scale", "window"}) {
    if (std::ranges::find(by, column) == by.end()) by.emplace_back(column);
  }
  int64_t undefined = 0;
  const Groups<Panel> panels = collect(spec, jobs, by, undefined);
  Section section{.name = spec.name,
                  .title = "Where a patch changes the answer",
                  .method =
                      "Each cell is one patch, at one layer and token. Its rewrite score is (p* − p) / (1 − "
                      "p), where p is the answer's "
                      "probability without the patch and p* with it: 1 makes the answer certain, 0 changes "
                      "nothing, and below 0 makes it "
                      "less likely. Over several items, tokens line up by their role around the inserted "
                      "span, which is in bold.",
                  .numbers = {.columns = by}};
  section.numbers.columns.insert(section.numbers.columns.end(), {"layer", "token", "token_text", "token_role",
                                                                 "role_index", "rewrite_score", "cells"});
  const auto shows = [&](size_t column) {
    const auto differs = [&](const auto& other) {
      return other.first[column] != panels.all()[0].first[column];
    };
    return column < asked_for || by[column] == "site" || std::ranges::any_of(panels.all(), differs);
  };
  for (const auto& [group, panel] : panels.all()) {
    for (const auto& [key, line] : panel.lines) {
      for (const auto& [layers, mean] : line.by_layer) {
        Row& row = section.numbers.rows.emplace_back(group);
        row.insert(row.end(),
                   {format_set(layers), line.position, line.text, line.role, std::to_string(key.ordinal),
                    fmt::format("{}", mean.value()), std::to_string(mean.count)});
      }
    }
    const auto top = describe_top(panel, [](const Line&) { return true; });
    if (!top || section.figures.size() == most_figures) continue;
    const std::string subject =
        fmt::format("{:?} ({}{})", trim(panel.answer), describe_group(by, group, shows),
                    panel.items > 1 ? fmt::format(", mean of {} items", panel.items) : "");
    section.figures.push_back(figure_of(panel, "Toward " + subject).draw());
    const auto top_in_focus = describe_top(panel, &Line::is_focus);
    section.findings.push_back(
        fmt::format("The highest rewrite score for {} is {}.{}", subject, *top,
                    top_in_focus && top_in_focus != top
                        ? fmt::format(" Within the inserted span it is {}.", *top_in_focus)
                        : ""));
  }
  if (panels.all().empty())
    section.notes.emplace_back(spec.target ? "No patched cell has been scored with this target as an answer."
                                           : "No patched cell has been scored.");
  if (panels.all().size() > most_figures)
    section.notes.push_back(fmt::format("Only the first {} of {} maps are drawn; the CSV file has all.",
                                        most_figures, panels.all().size()));
  if (undefined > 0)
    section.notes.push_back(fmt::format("No score exists for {}, whose answer was certain without a patch.",
                                        format_count(undefined, "cell")));
  return section;
}

}  // namespace patchsweep
