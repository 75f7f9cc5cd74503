#include "src/engine/source_means.h"

#include <algorithm>
#include <set>

#include "src/engine/runner.h"

namespace patchsweep::engine {

namespace {

constexpr size_t prompts_at_once = 1024;

struct Wanted {
  const Source* source = nullptr;
  Site site = Site::mlp;
  std::set<std::pair<int, int>> places;  // a layer and a head

  bool is_large() const {
    constexpr size_t most_in_small = 8;
    return source->added.size() + source->subtracted.size() > most_in_small;
  }
};

void want_all_places(Wanted& wanted, const arch::Architecture& model) {
  for (int layer = 0; layer < model.layers; ++layer) {
    for (int head = 0; head < (wanted.site == Site::head ? model.heads_of(layer).count : 1); ++head)
      wanted.places.emplace(layer, head);
  }
}

// A large mean is made for all layers and heads, since another unit may want another one.
std::map<std::pair<Digest, Site>, Wanted> find_wanted(std::span<const Prefill> prefills,
                                                      const arch::Architecture& model) {
  std::map<std::pair<Digest, Site>, Wanted> found;
  for (const Prefill& prefill : prefills) {
    const Patch* const patch = prefill.patch;
    if (patch == nullptr || !patch->source || is_one_prompt(*patch->source)) continue;
    for (const std::shared_ptr<const Source>& source : patch->concepts()) {
      if (!source->given.empty()) continue;
      const auto [entry, is_new] =
          found.try_emplace({source->identity, patch->site}, source.get(), patch->site);
      Wanted& wanted = entry->second;
      for (const int layer : patch->layers) {
        for (const int head : patch->heads) wanted.places.emplace(patch->source_layer.value_or(layer), head);
      }
      if (is_new && wanted.is_large()) want_all_places(wanted, model);
    }
  }
  return found;
}

// One prompt's part in one of the means.
struct Term {
  size_t mean;
  const Prompt* prompt;
  double weight;
};

std::vector<Term> terms_of(const std::vector<Wanted>& means) {
  std::vector<Term> terms;
  for (size_t mean = 0; mean < means.size(); ++mean) {
    const Source& source = *means[mean].source;
    for (const Prompt& prompt : source.added)
      terms.push_back({mean, &prompt, 1.0 / static_cast<double>(source.added.size())});
    for (const Prompt& prompt : source.subtracted)
      terms.push_back({mean, &prompt, -1.0 / static_cast<double>(source.subtracted.size())});
  }
  return terms;
}

// At most `prompts_at_once`. A mean is read at each prompt's last token.
std::vector<Prefill> prefills_of(std::span<const Term> terms, const std::vector<Wanted>& means) {
  std::vector<Prefill> prefills;
  for (const Term& term : terms.first(std::min(terms.size(), prompts_at_once))) {
    Prefill& prefill = prefills.emplace_back(Prefill{.prompt = term.prompt});
    const int last = static_cast<int>(term.prompt->tokens.size()) - 1;
    for (const auto& [layer, head] : means[term.mean].places)
      prefill.reads.push_back({means[term.mean].site, layer, last, head});
  }
  return prefills;
}

// For each mean, [its places, hidden].
std::vector<std::vector<double>> compute(const std::vector<Wanted>& means, Workspace& workspace,
                                         const Limits& limits) {
  std::vector<std::vector<double>> sums;
  sums.reserve(means.size());
  for (const Wanted& mean : means)
    sums.emplace_back(mean.places.size() * workspace.model.architecture().hidden);
  const std::vector<Term> terms = terms_of(means);
  for (size_t first = 0; first < terms.size(); first += prompts_at_once) {
    const std::vector<Prefill> prefills = prefills_of(std::span(terms).subspan(first), means);
    Runner(workspace, prefills, limits, Runner::Scope::part_of_unit)
        .read_all([&](size_t index, std::span<const float> numbers) {
          const Term& term = terms[first + index];
          for (size_t i = 0; i < numbers.size(); ++i) sums[term.mean][i] += term.weight * numbers[i];
        });
  }
  return sums;
}

}  // namespace

void SourceMeans::prepare(std::span<const Prefill> prefills, Workspace& workspace, const Limits& limits) {
  constexpr size_t most_kept = 64;
  const arch::Architecture& model = workspace.model.architecture();
  const auto wanted = find_wanted(prefills, model);
  if (wanted.empty()) return;
  if (kept_.size() > most_kept) kept_.resize(most_kept);
  std::erase_if(means_, [&](const auto& entry) { return std::ranges::count(kept_, entry.first) == 0; });

  const auto make = [&](const std::vector<Wanted>& means) {
    const std::vector<std::vector<double>> sums = compute(means, workspace, limits);
    for (size_t i = 0; i < means.size(); ++i) {
      Mean& mean = means_[{means[i].source->identity, means[i].site}];
      auto numbers = sums[i].begin();
      for (const auto& place : means[i].places) {
        mean[place].assign(numbers, numbers + model.hidden);
        numbers += model.hidden;
      }
    }
  };
  std::vector<Wanted> small;
  for (const auto& [key, mean] : wanted) {
    if (!mean.is_large()) {
      small.push_back(mean);
      continue;
    }
    if (!means_.contains(key)) make({mean});
    kept_.remove(key);
    kept_.push_front(key);
  }
  make(small);
}

std::span<const float> SourceMeans::at(const Source& source, Site site, int layer, int head) const {
  return means_.at({source.identity, site}).at({layer, head});
}

std::vector<Prefill> SourceMeans::sample_of_work(std::span<const Prefill> prefills,
                                                 const arch::Architecture& model) {
  std::vector<Wanted> means;
  for (const auto& [key, mean] : find_wanted(prefills, model)) means.push_back(mean);
  return prefills_of(terms_of(means), means);
}

void SourceMeans::clear() {
  means_.clear();
  kept_.clear();
}

}  // namespace patchsweep::engine
