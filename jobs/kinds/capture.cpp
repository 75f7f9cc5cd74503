#include <algorithm>

#include "jobs/kinds/kinds.h"
#include "jobs/kinds/read_points.h"
#include "jobs/models/model_bounds.h"
#include "src/base/wire.h"

namespace patchsweep::jobs {
namespace {

constexpr store::Field<int32_t> read_head{"read_head"};

void parse_capture(const study::Setting& setting, const fs::path&, study::JobSpec& job) {
  const auto capture = std::make_shared<ReadSpec>();
  capture->parse_layers(setting.require("layers", "\"all\""));
  capture->tokens = study::parse_tokens(setting.require("tokens", "[-1]"));
  capture->parse_sites(setting);
  capture->heads = study::parse_heads(setting, capture->reads_heads());
  if (capture->heads.best)
    setting.find("heads")->fail("only a patch takes {{ best = ... }}; list the heads to capture");
  job.own = capture;
}

void add_head_column(const study::JobSpec& job, store::Schema& columns) {
  if (!job.own_as<ReadSpec>().reads_heads()) return;
  columns.emplace(std::ranges::find(columns, field::read_token.name, &store::ColumnSpec::name), read_head,
                  store::ColumnRole::row_label);
}

class CaptureKind final : public ReadingKind {
 public:
  explicit CaptureKind(const JobSetting& job)
      : ReadingKind(job.spec.own_as<ReadSpec>(), job),
        spec_(job.spec.own_as<ReadSpec>()),
        width_(width_in(points_.layers(), *spec_.sites.begin(), job.model.architecture, spec_.layers.place)) {
  }

  std::string noun() const override { return "activation"; }
  Fingerprint fingerprint() const override { return {{fingerprint_part::captured, points_.identity()}}; }
  std::optional<int> vector_width() const override { return width_; }

  Prepared prepare(ItemPlan& plan) const override {
    plan.capture_points = points_.in_prompt(plan);
    plan.rows_per_cell = std::ssize(plan.capture_points);
    return {Hasher().add("capture").digest(), 0};
  }

  engine::MemoryNeed memory_needed(std::span<const Slice> slices,
                                   const engine::MemoryQuestion& question) const override {
    return engine::memory_to_capture(tasks_of(slices), question);
  }

  void dry_run(std::span<const Slice> slices, engine::Engine& engine,
               const BatchBudget& budget) const override {
    engine.capture(tasks_of(slices), budget);
  }

  std::string work(std::span<const Slice> slices) const override { return to_wire(tasks_of(slices)); }

  void label_row(store::Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    const CapturePoint& point = plan.capture_points[row_in_cell];
    columns.push(field::read_site, site_names.of(point.site));
    ReadPoints::label(columns, plan, point);
    if (spec_.reads_heads()) columns.push(read_head, point.head);
  }

 private:
  static std::vector<engine::CaptureTask> tasks_of(std::span<const Slice> slices) {
    std::vector<engine::CaptureTask> tasks;
    for (const Slice& slice : slices) tasks.push_back(task_of(slice, slice.first, slice.count));
    return tasks;
  }

  const ReadSpec& spec_;
  int width_;
};

store::Columns execute_capture(std::string bytes, WorkerTools& tools) {
  const auto tasks = from_wire<std::vector<engine::CaptureTask>>(std::move(bytes));
  engine::Engine& engine = tools.model().engine;
  const CapturePoint first = tasks.empty() ? CapturePoint() : tasks[0].points[0];
  return columns_of_activations(engine.capture(tasks, tools.budget),
                                engine.architecture().width_of(first.site, first.layer));
}

}  // namespace

KindDefinition capture_kind() {
  using enum store::ColumnRole;
  return {
      .syntax = {.name = "capture", .keys = {"sites", "layers", "heads", "tokens"}, .parse = parse_capture},
      .stored_id = 2,
      .local = {.columns = {{field::read_site, row_label},
                            {field::read_layer, row_label},
                            {field::read_token, row_label},
                            {field::read_token_text, row_label},
                            {field::read_token_role, row_note},
                            {field::norm, outcome},
                            {field::activation, outcome},
                            store::ColumnSpec("row", store::ColumnType::row_number, bookkeeping)},
                .make = make_kind<CaptureKind>,
                .execute = execute_capture,
                .add_columns = add_head_column}};
}

}  // namespace patchsweep::jobs
