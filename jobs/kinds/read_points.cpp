#include "jobs/kinds/read_points.h"

#include <algorithm>
#include <cmath>

#include "jobs/models/model_bounds.h"

namespace patchsweep::jobs {

void ReadSpec::parse_sites(const study::Setting& job) {
  const study::Setting& listed = job.require("sites", "[\"resid\"]");
  sites.clear();
  for (const study::Setting& site : listed.elements()) sites.insert(site.one_of(site_names));
  if (reads_heads() && sites.size() > 1)
    listed.fail("a head's output is narrower than the other activations; give it a job of its own");
  if (reads_routers() && sites.size() > 1)
    listed.fail(
        "a router has a number for each expert, unlike the other activations; give it a job of its own");
}

void ReadSpec::parse_layers(const study::Setting& setting) {
  layers = study::parse_layers(setting);
  if (layers.best) setting.fail("only a patch takes {{ best = ... }}; list the layers to capture");
}

std::vector<const study::TextTemplate*> ReadSpec::templates() const {
  std::vector<const study::TextTemplate*> all;
  for (const study::TokenSelector& selector : tokens)
    std::ranges::copy(selector.templates(), std::back_inserter(all));
  return all;
}

ReadPoints::ReadPoints(const ReadSpec& spec, const JobSetting& job) : spec_(spec), seed_(job.seed) {
  const arch::Architecture& model = job.model.architecture;
  for (const study::LayerSet& set : listed_layers(spec.layers, model.layers))
    layers_.insert(set.begin(), set.end());
  if (spec.reads_routers()) keep_layers_with_routers(layers_, model, spec.layers.place);
  if (!spec.reads_heads()) {
    heads_ = {0};
    return;
  }
  for (const study::LayerSet& set : listed_heads(spec.heads, model, layers_))
    heads_.insert(set.begin(), set.end());
}

Digest ReadPoints::identity() const {
  Hasher points;
  points.add(std::vector(spec_.sites.begin(), spec_.sites.end()),
             std::vector(layers_.begin(), layers_.end()));
  for (const study::TokenSelector& selector : spec_.tokens) points.add(selector.stored_id());
  if (spec_.reads_heads()) points.add(std::vector(heads_.begin(), heads_.end()));
  return points.digest();
}

std::vector<CapturePoint> ReadPoints::in_prompt(const ItemPlan& plan) const {
  std::set<int> positions;
  for (const study::TokenSelector& selector : spec_.tokens) {
    for (const Target& target : plan.text->resolve(selector, seed_))
      positions.insert(target.begin(), target.end());
  }
  std::vector<CapturePoint> points;
  points.reserve(spec_.sites.size() * layers_.size() * heads_.size() * positions.size());
  for (const Site site : spec_.sites) {
    for (const int layer : layers_) {
      for (const int head : heads_) {
        for (const int position : positions) points.push_back({site, layer, position, head});
      }
    }
  }
  return points;
}

void ReadPoints::label(store::Columns& columns, const ItemPlan& plan, const CapturePoint& point) {
  const store::TokenLabel token = plan.text->label({point.position});
  columns.push(field::read_layer, point.layer);
  columns.push(field::read_token, point.position);
  columns.push(field::read_token_text, token.text);
  columns.push(field::read_token_role, token.role);
}

std::vector<sharding::RowGroup> ReadingKind::group_rows(const ItemPlan& plan) const {
  const int64_t cell_bytes =
      std::ssize(plan.capture_points) * job_.model.architecture.hidden * bytes_of(Dtype::float32);
  std::vector<sharding::RowGroup> groups;
  groups.reserve(plan.cells.size());
  for (const Cell& cell : plan.cells) {
    groups.push_back({.steps = plan.rows_per_cell,
                      .per_step = {0, cell_bytes / plan.rows_per_cell},
                      .fixed = {cell.is_copy ? 0 : plan.own_tokens(cell), 0}});
  }
  return groups;
}

// A unit's activations travel as one message, and are saved as one block.
sharding::Load ReadingKind::capacity(const BatchBudget& budget) const {
  return {budget.tokens, std::min(budget.bytes, int64_t{64} << 20) / budget.per_unit};
}

engine::CaptureTask ReadingKind::task_of(const Slice& slice, int64_t first, int64_t count) {
  const auto begin = slice.plan->capture_points.begin() + first;
  return {slice.plan->prompt, slice.plan->patch_of(slice.cell()), {begin, begin + count}};
}

store::Columns columns_of_activations(std::vector<float> activations, int64_t width) {
  store::Columns outcomes;
  for (int64_t first = 0; first < std::ssize(activations); first += width) {
    const std::span<const float> row = std::span(activations).subspan(first, width);
    const double squares = dot(row, row);
    if (!std::isfinite(squares)) throw engine::not_a_number();
    outcomes.push(field::norm, std::sqrt(squares));
  }
  outcomes.all.push_back(
      {std::string(field::activation.name), store::Vectors{width, std::move(activations)}});
  return outcomes;
}

}  // namespace patchsweep::jobs
