#include <algorithm>
#include <cmath>
#include <numeric>

#include "jobs/kinds/job_kind.h"
#include "jobs/plan/model_bounds.h"

namespace patchsweep {
namespace {

class CaptureKind final : public JobKind {
 public:
  CaptureKind(const CaptureSpec& spec, const JobSetting& job)
      : spec_(spec), job_(job), sites_(spec.sites.begin(), spec.sites.end()) {
    for (const LayerSet& set : listed_layers(spec.layers, job.model.architecture.layers))
      layers_.insert(set.begin(), set.end());
  }

  std::string noun() const override { return "activation"; }

  Fingerprint fingerprint() const override {
    Hasher points;
    points.add(std::vector(sites_.begin(), sites_.end()), std::vector(layers_.begin(), layers_.end()));
    for (const TokenSelector& selector : spec_.tokens) points.add(selector.stored_id());
    return {{fingerprint_part::captured, points.digest()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    std::set<int> positions;
    for (const TokenSelector& selector : spec_.tokens) {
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

  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<RowGroup> groups;
    groups.reserve(plan.cells.size());
    for (const Cell& cell : plan.cells) {
      groups.push_back({.steps = plan.rows_per_cell,
                        .per_step = {0, row_bytes()},
                        .fixed = {cell.is_copy ? 0 : plan.own_tokens(cell), 0}});
    }
    return groups;
  }

  // A unit's activations travel as one message, and are saved as one block.
  Load capacity(const BatchBudget& budget) const override {
    return {budget.tokens, std::min(budget.bytes, int64_t{64} << 20) / budget.per_unit};
  }

  bool reads_prompts() const override { return true; }
  Load load_of_prompt(int64_t tokens) const override { return {tokens, 0}; }

  MemoryNeed memory_needed(std::span<const Slice> slices, const MemoryQuestion& question) const override {
    return memory_to_capture(std::get<CaptureRequest>(request(slices)).tasks, question);
  }

  Request::Work request(std::span<const Slice> slices) const override {
    CaptureRequest request;
    for (const Slice& slice : slices) {
      const auto first = slice.plan->capture_points.begin() + slice.first;
      request.tasks.push_back(
          {slice.plan->prompt, slice.plan->patch_of(slice.cell()), {first, first + slice.count}});
    }
    return request;
  }

  Columns empty_outcomes() const override {
    return {
        {{"norm", std::vector<double>()}, {"activation", Vectors{.width = job_.model.architecture.hidden}}}};
  }

  void label_row(Columns& columns, const ItemPlan& plan, int64_t row_in_cell) const override {
    const CapturePoint& point = plan.capture_points[row_in_cell];
    const PlaceLabel place = plan.text->label(point.site, {point.layer}, {point.position});
    columns.push("read_site", place.site);
    columns.push<int32_t>("read_layer", point.layer);
    columns.push<int32_t>("read_token", point.position);
    columns.push("read_token_text", place.token_text);
    columns.push("read_token_role", place.token_role);
  }

 private:
  int64_t row_bytes() const { return job_.model.architecture.hidden * bytes_of(Dtype::float32); }

  const CaptureSpec& spec_;
  JobSetting job_;
  std::set<Site> sites_;
  std::set<int> layers_;
};

}  // namespace

std::unique_ptr<JobKind> make_kind(const CaptureSpec& spec, const JobSetting& job) {
  return std::make_unique<CaptureKind>(spec, job);
}

Columns execute(const CaptureRequest& request, LoadedModel& model, const BatchBudget& budget) {
  Vectors activations{.width = model.engine.architecture().hidden,
                      .values = model.engine.capture(request.tasks, budget)};
  Columns outcomes;
  for (auto row = activations.values.begin(); row != activations.values.end(); row += activations.width) {
    const double squares = std::accumulate(row, row + activations.width, 0.0,
                                           [](double sum, double value) { return sum + value * value; });
    if (!std::isfinite(squares)) throw not_a_number();
    outcomes.push("norm", std::sqrt(squares));
  }
  outcomes.all.push_back({"activation", std::move(activations)});
  return outcomes;
}

}  // namespace patchsweep
