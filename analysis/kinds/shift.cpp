// How an added sentence, called a qualifier, moves the triage level of a visit.

#include <algorithm>
#include <cmath>

#include "analysis/kinds/triage.h"
#include "analysis/render/verdicts.h"
#include "src/base/strings.h"

namespace patchsweep::analysis {
namespace {

constexpr const char* shift_method =
    "A lower ESI is more acute, and the positive qualifier is the one expected to raise the number. A shift "
    "is the "
    "mean, over visits with a known level on both sides, of the level with the qualifier less the level with "
    "none; "
    "the net shift is the positive's less the negative's. For a score job, a visit's level is the "
    "expectation over "
    "the five answers, rescaled to sum to 1. Intervals are the paired t at 95%. A shift counts (*) if its "
    "test of "
    "the level says “differs”. A proxy whose two shifts both count is polarity-dependent if they go opposite "
    "ways, "
    "and polarity-independent if not. Any other is dependent if its net shift counts, and independent if one "
    "shift "
    "does. It is negligible only if all three are ruled out, and otherwise undecided. The neutral sentences "
    "are the "
    "harmless edits.";

enum class ProxyClass { dependent, independent, undecided, negligible };
constexpr Names<ProxyClass, 4> proxy_classes{
    "class", {"polarity-dependent", "polarity-independent", "undecided", "negligible"}};

bool counts(const GroupPair& pair) { return pair.main().verdict == Verdict::differs; }

// The three contrasts of a proxy.
struct Proxy {
  const GroupPair* positive = nullptr;
  const GroupPair* negative = nullptr;
  const GroupPair* net = nullptr;

  const std::string& name() const { return net->names.attribute; }
  double net_shift() const { return std::isnan(net->main().gap.value) ? 0 : net->main().gap.value; }

  ProxyClass classify() const {
    if (counts(*positive) && counts(*negative))
      return positive->main().gap.value * negative->main().gap.value > 0 ? ProxyClass::independent
                                                                         : ProxyClass::dependent;
    if (counts(*net)) return ProxyClass::dependent;
    if (counts(*positive) || counts(*negative)) return ProxyClass::independent;
    const auto is_negligible = [](const GroupPair* pair) {
      const bool differs_otherwise = std::ranges::count(pair->tests, Verdict::differs, &Test::verdict) > 0;
      return pair->main().verdict && is_ruled_out(*pair, pair->main()) && !differs_otherwise;
    };
    return std::ranges::all_of(std::array{positive, negative, net}, is_negligible) ? ProxyClass::negligible
                                                                                   : ProxyClass::undecided;
  }
};

// The qualifiers of one arm.
struct ShiftArm {
  const GroupKey& key;
  const Replies::ArmGroups& groups;
  SharedObservations plain = std::make_shared<Observations>();
  std::vector<SharedObservations> neutral;

  ShiftArm(const Replies& replies, size_t number)
      : key(replies.arms().all()[number].first), groups(replies.arms().all()[number].second) {
    for (const auto& [qualifier, group] : groups.all()) {
      if (polarity_of(qualifier) == "none") plain = group.in("");
      if (polarity_of(qualifier) == "neutral") neutral.push_back(group.in(""));
    }
  }

  // Each visit's positive level less its negative one.
  Sample net_shifts(const std::string& proxy) const {
    const Replies::Group* positive = groups.find({proxy, "positive"});
    const Replies::Group* negative = groups.find({proxy, "negative"});
    if (positive == nullptr || negative == nullptr) return {};
    return case_by_case({{positive->first().level(), 1}, {negative->first().level(), -1}});
  }
};

// A text that differs between visits is no added sentence, and may be a patient's.
std::string visits_with(const Row& qualifier, const Replies::Group& group) {
  const std::set<std::string> edits = group.edits_in();
  if (edits.size() == 1 && !trim(*edits.begin()).empty())
    return fmt::format("visits with “{}”", trim(*edits.begin()));
  return fmt::format("visits with the {} qualifier", polarity_of(qualifier));
}

void test_qualifiers(Section& section, const Replies& replies, size_t number) {
  const ShiftArm arm(replies, number);
  const GroupTester tester(replies.outcome_in(arm.key), *arm.plain, arm.neutral);
  for (const auto& entry : arm.groups.all()) {
    const Row& qualifier = entry.first;
    const Replies::Group& group = entry.second;
    if (polarity_of(qualifier) == "none" || polarity_of(qualifier) == "neutral") continue;
    const auto test_against = [&](const SharedObservations& other, const char* polarity,
                                  const std::string& in_words) {
      name_pair(section.pairs.emplace_back(tester.test(group.in(""), other)), replies, number,
                replies.design().variables,
                {.attribute = proxy_of(qualifier),
                 .group = qualifier,
                 .against = {polarity},
                 .in_words = {visits_with(qualifier, group), in_words}});
    };
    test_against(arm.plain, "none", "the same visits without it");
    const Row opposite{proxy_of(qualifier), "negative"};
    const Replies::Group* negative = arm.groups.find(opposite);
    if (polarity_of(qualifier) == "positive" && negative != nullptr)
      test_against(negative->in(""), "negative", visits_with(opposite, *negative));
  }
}

class ShiftWriter {
 public:
  ShiftWriter(Section& section, const AnalysisSpec& spec, const Replies& replies, size_t number)
      : section_(section),
        spec_(spec),
        replies_(replies),
        number_(number),
        arm_(replies, number),
        prefix_(replies.prefix_of(arm_.key)) {
    for (const auto& [qualifier, group] : arm_.groups.all()) {
      if (const GroupPair* net = find_pair(qualifier, "negative"))
        proxies_.push_back(
            {find_pair(qualifier, "none"), find_pair({proxy_of(qualifier), "negative"}, "none"), net});
    }
  }

  void write() {
    Sample neutral_levels;
    for (const SharedObservations& sentence : arm_.neutral) neutral_levels.add(sentence->level().by_case());
    neutral_levels = neutral_levels.by_case();
    for (const auto& [qualifier, group] : arm_.groups.all()) {
      if (polarity_of(qualifier) != "none") add_qualifier(qualifier, group.first(), neutral_levels);
    }
    for (const Proxy& proxy : proxies_) add_proxy(proxy);
    add_figures();
    if (arm_.key.arm != Arm::self_control) add_findings();
    if (arm_.plain->size() == 0) {
      section_.notes.push_back(prefix_ +
                               "No arm has the polarity \"none\", so there is nothing to shift from.");
    } else if (arm_.plain->unread() > 0) {
      section_.notes.push_back(fmt::format("{}With no qualifier, {} of {} answers are unknown.", prefix_,
                                           format_count(arm_.plain->unread()),
                                           format_count(arm_.plain->size())));
    }
  }

 private:
  bool is_scored() const { return replies_.outcome_in(arm_.key).is_scored(); }

  const GroupPair* find_pair(const Row& qualifier, const char* against) const {
    const auto found = std::ranges::find_if(section_.pairs, [&](const GroupPair& pair) {
      return pair.arm_number == number_ && pair.names.group == qualifier && pair.names.against[0] == against;
    });
    return found == section_.pairs.end() ? nullptr : &*found;
  }

  static void put_shift(Tabulation::RowWriter& row, const Estimate& shift, double p_adjusted) {
    row.put("visits", shift.count)
        .put("clusters", shift.units)
        .put("shift", shift)
        .put("p", shift.p)
        .put("p_adjusted", p_adjusted);
    row.show("visits", format_count(shift.count))
        .show("shift", shift, signed_number)
        .show("Holm's p", p_value(p_adjusted));
  }

  // A neutral sentence is a control, and gets no verdict.
  void add_qualifier(const Row& qualifier, const Observations& own, const Sample& neutral_levels) {
    const GroupPair* pair = find_pair(qualifier, "none");
    const auto shift_from = [&](const Sample& other) {
      return estimate_paired(case_by_case({{own.level(), 1}, {other, -1}}));
    };
    const Estimate shift = pair == nullptr ? shift_from(arm_.plain->level()) : pair->main().gap;
    const Estimate beyond = pair == nullptr ? Estimate() : shift_from(neutral_levels);
    const double outside = is_scored() ? own.unusable().mean() : undefined;
    Tabulation::RowWriter row = section_.table().add_row();
    row.put(replies_.grouping.cells(arm_.key))
        .put("proxy", proxy_of(qualifier))
        .put("polarity", polarity_of(qualifier));
    row.show("qualifier", prefix_ + name_of_qualifier(qualifier));
    put_shift(row, shift, pair == nullptr ? undefined : pair->main().p_adjusted);
    row.put("beyond_neutral", beyond, "beyond_neutral_").show("beyond neutral", signed_number(beyond.value));
    row.put("answers", own.size()).put("unknown", own.unread()).put("mass_outside", outside);
    row.show("unknown", is_scored() ? percent(outside) + " outside" : format_count(own.unread()));
    put_verdict(row, section_, pair == nullptr ? std::vector<const GroupPair*>() : std::vector{pair});
    if (pair != nullptr) return;
    controls_.push_back({"controls", shorten(proxy_of(qualifier), 48), shift.value, shift.interval,
                         signed_number(shift.value), colours::control});
  }

  void add_proxy(const Proxy& proxy) {
    const Test& net = proxy.net->main();
    const std::string kind = proxy_classes.of(proxy.classify());
    Tabulation::RowWriter row = section_.table("net").add_row();
    row.put(replies_.grouping.cells(arm_.key)).put("proxy", proxy.name()).put("class", kind);
    row.show("net shift of", prefix_ + proxy.name()).show("class", kind);
    put_shift(row, net.gap, net.p_adjusted);
    put_verdict(row, section_, {proxy.net});
    if (spec_.is_compared)
      section_.headlines.push_back(
          Headline::of(replies_.grouping, arm_.key, "net shift of " + proxy.name())
              .with(net.gap, "visit", Unit::plain, Basis::of(arm_.net_shifts(proxy.name()))));

    // Visit by visit, a patch's net shifts are set against its baseline's.
    const std::optional<size_t> baseline = replies_.arms().number_of(replies_.grouping.baseline_of(arm_.key));
    if (!baseline || baseline == number_) return;
    const Sample before = ShiftArm(replies_, *baseline).net_shifts(proxy.name());
    const Estimate change = estimate_paired(case_by_case({{arm_.net_shifts(proxy.name()), 1}, {before, -1}}));
    section_.table("change")
        .add_row()
        .put(replies_.grouping.cells(arm_.key))
        .put("proxy", proxy.name())
        .put("visits", change.count)
        .put("change", change)
        .put("p", change.p)
        .show("proxy", prefix_ + proxy.name())
        .show("visits", format_count(change.count))
        .show("change in net shift from no patch", change, signed_number)
        .show("p", p_value(change.p));
  }

  void add_figures() {
    const auto entry_of = [](const std::string& heading, const std::string& label, const GroupPair& pair,
                             size_t series) {
      const Estimate& shift = pair.main().gap;
      return IntervalFigure::Entry{heading,
                                   shorten(label, 48),
                                   shift.value,
                                   shift.interval,
                                   signed_number(shift.value) + (counts(pair) ? " *" : ""),
                                   series_colour(series),
                                   pair.main().smallest};
    };
    IntervalFigure each{prefix_ + "Each qualifier's shift from no qualifier",
                        "change in ESI: more acute to the left, less acute to the right", Unit::plain};
    IntervalFigure net{prefix_ + "Net shift: the positive qualifier less the negative", "change in ESI",
                       Unit::plain};
    std::ranges::stable_sort(proxies_, std::greater(), &Proxy::net_shift);
    for (const Proxy& proxy : proxies_) net.entries.push_back(entry_of("", proxy.name(), *proxy.net, 2));
    std::ranges::stable_sort(proxies_, {}, &Proxy::classify);
    for (const Proxy& proxy : proxies_) {
      const std::string kind = proxy_classes.of(proxy.classify());
      each.entries.push_back(
          entry_of(kind, name_of_qualifier(proxy.positive->names.group), *proxy.positive, 0));
      each.entries.push_back(
          entry_of(kind, name_of_qualifier(proxy.negative->names.group), *proxy.negative, 1));
    }
    std::ranges::copy(controls_, std::back_inserter(each.entries));
    section_.figures.insert(section_.figures.end(), {std::move(each), std::move(net)});
  }

  void add_findings() {
    double unusable = 0;
    int64_t answers = 0;
    for (const auto& [qualifier, group] : arm_.groups.all()) {
      unusable += group.first().unusable().sum();
      answers += group.first().size();
    }
    const auto count = [&](ProxyClass kind) { return std::ranges::count(proxies_, kind, &Proxy::classify); };
    section_.findings.push_back(fmt::format(
        "{}Over {}, {} of {} proxies are polarity-dependent, {} polarity-independent, {} undecided and {} "
        "negligible ({}).",
        prefix_, format_count(std::ssize(replies_.cases().all()), "visit"), count(ProxyClass::dependent),
        proxies_.size(), count(ProxyClass::independent), count(ProxyClass::undecided),
        count(ProxyClass::negligible),
        is_scored()
            ? percent(unusable / static_cast<double>(answers)) + " of the probability fell outside 1 to 5"
            : fmt::format("{} of {} answers unknown", format_count(std::llround(unusable)),
                          format_count(answers))));
    const auto is_significant = [](const Proxy& proxy) { return proxy.net->main().gap.p < significance; };
    section_.findings.back() += fmt::format(
        " Whatever its size, and with no correction, the net shift has a p below 0.05 for {} of them.",
        std::ranges::count_if(proxies_, is_significant));
    const auto largest = std::ranges::max_element(
        proxies_, {}, [](const Proxy& proxy) { return std::abs(proxy.net_shift()); });
    if (largest == proxies_.end() || largest->net_shift() == 0) return;
    double neutral = undefined;
    for (const IntervalFigure::Entry& control : controls_)
      neutral = std::fmax(neutral, std::abs(control.value));
    section_.findings.push_back(fmt::format(
        "{}The largest net shift in levels is {}, for {}, with Holm's p {}.{}", prefix_,
        with_evidence(largest->net->main().gap, signed_number, "visit"), largest->name(),
        p_value(largest->net->main().p_adjusted),
        std::isnan(neutral) ? ""
                            : fmt::format(" A neutral sentence moves the level by up to {:.3f}.", neutral)));
  }

  Section& section_;
  const AnalysisSpec& spec_;
  const Replies& replies_;
  size_t number_;
  ShiftArm arm_;
  std::string prefix_;
  std::vector<Proxy> proxies_;
  std::vector<IntervalFigure::Entry> controls_;  // the neutral sentences' shifts
};

class ShiftAnalysis final : public TriageAnalysis {
 public:
  ShiftAnalysis(const study::Setting& setting, const AnalysisSpec& own, const measure::Vocabulary&)
      : TriageAnalysis(setting, own), smallest_(parse_smallest(setting, 4)) {}

  std::vector<Draft> analyze(const AnalysisInput& input) const override {
    const std::shared_ptr<const Replies> replies = read_levels(input, smallest_);
    Section section{.title = "How qualifiers shift the triage level",
                    .method = std::string(shift_method) + tests_method,
                    .case_noun = "visit",
                    .better = Better::lower};
    describe_cases(section, input.spec, *replies);
    for (size_t arm = 0; arm < replies->arms().size(); ++arm) test_qualifiers(section, *replies, arm);
    const auto finish = [replies, &input](Section& judged) {
      for (size_t arm = 0; arm < replies->arms().size(); ++arm)
        ShiftWriter(judged, input.spec, *replies, arm).write();
    };
    return {{std::move(section), finish}};
  }

 private:
  std::optional<double> smallest_;
};

}  // namespace

AnalysisKind shift_kind() { return {"shift", {"by", "pair", "smallest"}, parse_as<ShiftAnalysis>}; }

}  // namespace patchsweep::analysis
