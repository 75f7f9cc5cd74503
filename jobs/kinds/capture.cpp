#include <algorithm>
#include <cmath>
#include <numeric>

#include "jobs/kinds/kinds.h"
#include "jobs/plan/model_bounds.h"
#include "src/base/wire.h"

namespace patchsweep::jobs {
namespace {

constexpr store::Field<std::string> read_site{"read_site"};
constexpr store::Field<int32_t> read_layer{"read_layer"};
constexpr store::Field<int32_t> read_token{"read_token"};
constexpr store::Field<std::string> read_token_text{"read_token_text"};
constexpr store::Field<std::string> read_token_role{"read_token_role"};
constexpr store::Field<double> activation_norm{"norm"};
constexpr store::Field<store::Vectors> activation{"activation"};

struct CaptureSpec final : study::KindSpec {
  std::vector<Site> sites;
  study::Sweep<study::LayerSet> layers;
  std::vector<study::TokenSelector> tokens;

  std::vector<const study::TextTemplate*> templates() const override {
    std::vector<const study::TextTemplate*> all;
    for (const study::TokenSelector& selector : tokens)
      std::ranges::copy(selector.templates(), std::back_inserter(all));
    return all;
  }
};

void parse_capture(const study::Setting& setting, const fs::path&, study::JobSpec& job) {
  const auto capture = std::make_shared<CaptureSpec>();
  capture->layers = study::parse_layers(setting.require("layers", "\"all\""));
  capture->tokens = study::parse_tokens(setting.require("tokens", "[-1]"));
  if (capture->layers.best)
    setting.find("layers")->fail("only a patch takes {{ best = ... }}; list the layers to capture");
  for (const study::Setting& site : setting.require("sites", "[\"resid\"]").elements())
    capture->sites.push_back(site.one_of(site_names));
  job.own = capture;
}

class CaptureKind final : public JobKind {
 public:
  explicit CaptureKind(const JobSetting& job)
      : spec_(job.spec.own_as<CaptureSpec>()), job_(job), sites_(spec_.sites.begin(), spec_.sites.end()) {
    for (const study::LayerSet& set : listed_layers(spec_.layers, job.model.architecture.layers))
      layers_.insert(set.begin(), set.end());
  }

  std::string noun() const override { return "activation"; }

  Fingerprint fingerprint() const override {
    Hasher points;
    points.add(std::vector(sites_.begin(), sites_.end()), std::vector(layers_.begin(), layers_.end()));
    for (const study::TokenSelector& selector : spec_.tokens) points.add(selector.stored_id());
    return {{fingerprint_part::captured, points.digest()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    std::set<int> positions;
    for (const study::TokenSelector& selector : spec_.tokens) {
      for (const Target& target : plan.text->resolve(selector, job_.seed))
        positions.insert(target.begin(), target.end());
    }
    for (const Site site : sites_) {
      for (const int layer : layers_) {
        for (const int position : positions) plan.capture_points.push_back({site, layer, position});
      }
    }
    plan.rows_per_cell = std::ssize(plan.capture_points);
    return {Hasher().add("capture").digest(), 0};
  }

  std::vector<sharding::RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<sharding::RowGroup> groups;
    groups.reserve(plan.cells.size());
    for (const Cell& cell : plan.cells) {
      groups.push_back({.steps = plan.rows_per_cell,
                        .per_step = {0, row_bytes()},
                        .fixed = {cell.is_copy ? 0 : plan.own_tokens(cell), 0}});
    }
    return groups;
  }

  // A unit's activations travel as one message, and are saved as one block.
  sharding::Load capacity(const BatchBudget& budget) const override {
    return {budget.tokens, std::min(budget.bytes, int64_t{64} << 20) / budget.per_unit};
  }

  sharding::Load load_per_prompt_token() const override { return {1, 0}; }

  engine::MemoryNeed memory_needed(std::span<const Slice> slices,
                                   const engine::MemoryQuestion& question) const override {
    return engine::memory_to_capture(tasks_of(slices), question);
  }

  void rehearse(std::span<const Slice> slices, engine::Engine& engine,
                const BatchBudget& budget) const override {
    engine.capture(tasks_of(slices), budget);
  }

  std::string work(std::span<const Slice> slices) const override { return to_wire(tasks_of(slices)); }

  void label_row(store::Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    const CapturePoint& point = plan.capture_points[row_in_cell];
    const store::TokenLabel token = plan.text->label({point.position});
    columns.push(read_site, site_names.of(point.site));
    columns.push(read_layer, point.layer);
    columns.push(read_token, point.position);
    columns.push(read_token_text, token.text);
    columns.push(read_token_role, token.role);
  }

  std::vector<study::TokenSelector> captured_tokens() const override { return spec_.tokens; }

 private:
  static std::vector<engine::CaptureTask> tasks_of(std::span<const Slice> slices) {
    std::vector<engine::CaptureTask> tasks;
    for (const Slice& slice : slices) {
      const auto first = slice.plan->capture_points.begin() + slice.first;
      tasks.push_back({slice.plan->prompt, slice.plan->patch_of(slice.cell()), {first, first + slice.count}});
    }
    return tasks;
  }

  int64_t row_bytes() const { return job_.model.architecture.hidden * bytes_of(Dtype::float32); }

  const CaptureSpec& spec_;
  JobSetting job_;
  std::set<Site> sites_;
  std::set<int> layers_;
};

store::Columns execute_capture(std::string bytes, WorkerTools& tools) {
  const auto tasks = from_wire<std::vector<engine::CaptureTask>>(std::move(bytes));
  engine::Engine& engine = tools.model().engine;
  store::Vectors activations{.width = engine.architecture().hidden,
                             .values = engine.capture(tasks, tools.budget)};
  store::Columns outcomes;
  for (auto row = activations.values.begin(); row != activations.values.end(); row += activations.width) {
    const double squares = std::accumulate(row, row + activations.width, 0.0,
                                           [](double sum, double value) { return sum + value * value; });
    if (!std::isfinite(squares)) throw engine::not_a_number();
    outcomes.push(activation_norm, std::sqrt(squares));
  }
  outcomes.all.push_back({std::string(activation.name), std::move(activations)});
  return outcomes;
}

}  // namespace

KindDefinition capture_kind() {
  using enum store::ColumnRole;
  return {.syntax = {.name = "capture", .keys = {"sites", "layers", "tokens"}, .parse = parse_capture},
          .stored_id = 2,
          .local = {.columns = {{read_site, row_label},
                                {read_layer, row_label},
                                {read_token, row_label},
                                {read_token_text, row_label},
                                {read_token_role, row_note},
                                {activation_norm, outcome},
                                {activation, outcome},
                                store::ColumnSpec("row", store::ColumnType::row_number, bookkeeping)},
                    .make = make_kind<CaptureKind>,
                    .execute = execute_capture}};
}

}  // namespace patchsweep::jobs
