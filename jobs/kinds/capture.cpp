#include <algorithm>
#include <cmath>
#include <numeric>

#include "jobs/kinds/job_kind.h"
#include "jobs/plan/model_bounds.h"
#include "src/engine/engine.h"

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
    Hasher probes;
    probes.add(std::vector(sites_.begin(), sites_.end()), std::vector(layers_.begin(), layers_.end()));
    for (const TokenSelector& selector : spec_.tokens) probes.add(selector.stored_id());
    return {{fingerprint_part::captured, probes.digest()}};
  }

  Prepared prepare(ItemPlan& plan) const override {
    std::set<int> positions;
    for (const TokenSelector& selector : spec_.tokens) {
      for (const Target& target : plan.text->resolve(selector, job_.seed))
        positions.insert(target.begin(), target.end());
    }
    for (const Site site : sites_) {
      for (const int layer : layers_) {
        for (const int position : positions) plan.probes.push_back({site, layer, position});
      }
    }
    plan.rows_per_cell = std::ssize(plan.probes);
    return {Hasher().add("capture").digest(), 0};
  }

  std::vector<RowGroup> group_rows(const ItemPlan& plan) const override {
    std::vector<RowGroup> groups;
    groups.reserve(plan.cells.size());
    for (const Cell& cell : plan.cells) {
      groups.push_back({.steps = plan.rows_per_cell,
                        .per_step = {0, row_bytes()},
                        .fixed = {cell.is_copy ? 0 : plan.own_tokens(plan.cells[0]), 0}});
    }
    return groups;
  }

  // A unit's activations travel as one message, and are saved as one block.
  Load capacity(const BatchBudget& budget) const override {
    return {budget.tokens, std::min(budget.bytes, int64_t{64} << 20)};
  }

  Demand peak_demand(const ItemPlan& plan, const Load& capacity, const Footprint&) const override {
    constexpr int copies = 3;  // on the device, on the host, and in the message
    return {.key_tokens = plan.length(),
            .work_tokens = plan.length(),
            .other_bytes = copies * std::min(capacity.bytes, job_.items.size() * plan.rows() * row_bytes())};
  }

  Request::Work request(std::span<const Slice> slices) const override {
    CaptureRequest request;
    for (const Slice& slice : slices) {
      const auto first = slice.plan->probes.begin() + slice.first;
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
    const Probe& probe = plan.probes[row_in_cell];
    const PlaceLabel place = plan.text->label(probe.site, {probe.layer}, {probe.position});
    columns.push("read_site", place.site);
    columns.push<int32_t>("read_layer", probe.layer);
    columns.push<int32_t>("read_token", probe.position);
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

Columns execute(const CaptureRequest& request, Engine& engine, const Tokenizer&) {
  Columns outcomes;
  Vectors activations{.width = 1};
  for (const CaptureTask& task : request.tasks) {
    const std::vector<float> values = engine.capture(task);
    activations.width = std::ssize(values) / std::ssize(task.probes);
    activations.values.insert(activations.values.end(), values.begin(), values.end());
    for (auto row = values.begin(); row != values.end(); row += activations.width) {
      const double squares = std::accumulate(row, row + activations.width, 0.0,
                                             [](double sum, double value) { return sum + value * value; });
      if (!std::isfinite(squares)) throw not_a_number();
      outcomes.push("norm", std::sqrt(squares));
    }
  }
  outcomes.all.push_back({"activation", std::move(activations)});
  return outcomes;
}

}  // namespace patchsweep
