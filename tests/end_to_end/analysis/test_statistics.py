"""Each statistic beside scipy's or statsmodels'."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable, mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from tests.harness import compute
from tests.reference.clustered import clustered_mean

SHARES = [
    (0, 1),
    (1, 1),
    (0, 20),
    (20, 20),
    (1, 2),
    (7, 20),
    (13, 20),
    (3, 1000),
    (500, 1000),
    (993, 1000),
    (41000, 100000),
]
RANDOM = np.random.default_rng(0)
SAMPLES = [
    [1, 2],
    *(RANDOM.integers(1, 12, size).tolist() for size in [5, 40, 500]),
    RANDOM.lognormal(size=30).tolist(),
]


def check(name, cases, reference):
    cases = list(cases)
    for case, ours in zip(cases, compute(*([name, *case] for case in cases)), strict=True):
        assert ours == pytest.approx(list(reference(*case)), rel=1e-6, abs=1e-14), case


def t_test(value, result):
    return [value, *result.confidence_interval(), result.pvalue]


def test_wilson():
    check("wilson", zip(SHARES), lambda share: proportion_confint(*share, method="wilson"))


def test_newcombe_and_fisher():
    def reference(first, second):
        table = [[count, total - count] for count, total in [first, second]]
        interval = confint_proportions_2indep(*first, *second, method="newcomb")
        return [first[0] / first[1] - second[0] / second[1], *interval, stats.fisher_exact(table).pvalue]

    check("shares", itertools.product(SHARES, repeat=2), reference)


def test_mcnemar():
    counts = itertools.product([0, 1, 2, 9, 35, 400], repeat=2)
    check("mcnemar", counts, lambda first, second: [mcnemar([[5, first], [second, 5]], exact=True).pvalue])


def test_summaries_and_means():
    check(
        "summary", zip(SAMPLES), lambda sample: [np.mean(sample), np.std(sample, ddof=1), np.median(sample)]
    )
    check("mean", zip(SAMPLES), lambda sample: t_test(np.mean(sample), stats.ttest_1samp(sample, 0)))


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_welch():
    def reference(first, second):
        return t_test(np.mean(first) - np.mean(second), stats.ttest_ind(first, second, equal_var=False))

    check("means", itertools.product([*SAMPLES, [11, 11, 11]], SAMPLES), reference)


def test_mann_whitney_with_ties():
    cases = itertools.product([*SAMPLES, [11] * 30, [3]], SAMPLES)
    check("ranks", cases, lambda first, second: stats.mannwhitneyu(first, second, method="asymptotic"))
    assert compute(["ranks", [11, 11], [11, 11, 11]]) == [[3, 1]]


def test_clustered_means():
    def reference(clusters):
        values = np.concatenate(clusters)
        groups = np.repeat(range(len(clusters)), [len(cluster) for cluster in clusters])
        return clustered_mean(values, groups)

    random = np.random.default_rng(1)
    cases = [
        [random.integers(-1, 2, size).tolist() for size in sizes]
        for sizes in [[3, 4], [1] * 50, [23, 1, 1, 2, 5, 9]]
    ]
    check("clusters", zip(cases), reference)


def test_two_sides_of_clusters():
    random = np.random.default_rng(2)

    def side(names, size):
        return [[name, *random.normal(name % 3, 1, size)] for name in names]

    def by(test, **options):
        def reference(*sides):
            first, second = ([np.mean(cluster[1:]) for cluster in clusters] for clusters in sides)
            result = test(first, second, **options)
            return [np.mean(first) - np.mean(second), *result.confidence_interval(), result.pvalue]

        return reference

    def regression(first, second):
        """The sides share some clusters, and are of different sizes."""
        rows = [
            (value, which, own[0])
            for which, all_ in [(1, first), (0, second)]
            for own in all_
            for value in own[1:]
        ]
        values, is_first, clusters = np.array(rows).T
        fit = sm.OLS(values, sm.add_constant(is_first)).fit(
            cov_type="cluster", cov_kwds={"groups": clusters.astype(int), "use_correction": False}
        )
        count = len(set(clusters))
        error = fit.bse[1] * np.sqrt(count / (count - 1))
        p = 2 * stats.t.sf(abs(fit.params[1]) / error, count - 1)
        return [fit.params[1], *stats.t.interval(0.95, count - 1, fit.params[1], error), p]

    check(
        "two clusterings", [(side(range(3), 9), side(range(3, 12), 4))], by(stats.ttest_ind, equal_var=False)
    )
    check("two clusterings", [(side([0], 5), side(range(1, 8), 5))], by(stats.ttest_ind))
    check("two clusterings", [(side(range(6), 5), side(range(6), 7))], by(stats.ttest_rel))
    check("two clusterings", [(side(range(6), 5) + side([9], 2), side(range(3, 9), 3))], regression)


def test_a_share_against_a_known_one():
    cases = itertools.product(SHARES[:-1], [0, 0.29, 0.5, 0.758, 1])
    check("binomial", cases, lambda share, known: [stats.binomtest(*share, known).pvalue])


def test_holm():
    cases = [
        [0.04],
        [0.01, 0.04, 0.03, 0.04, 0.9],
        [1, 1, 0],
        np.random.default_rng(2).beta(1, 40, 64).tolist(),
    ]
    check("holm", zip(cases), lambda values: multipletests(values, method="holm")[1])
    check("fdr", zip(cases), lambda values: multipletests(values, method="fdr_bh")[1])
    assert compute(["holm", [0.02, None, 0.5]]) == [[0.04, None, 0.5]]


def odds_units(strata):
    """Rows of stratum, cluster, side and outcome."""
    random = np.random.default_rng(strata)
    clusters = random.integers(0, 40, 300)
    outcomes = random.random(300) < random.random(40)[clusters]
    return np.stack([random.integers(0, strata, 300), clusters, clusters % 2, outcomes], axis=1)


def stratified(units, weights):
    tables = np.zeros((2, 2, units[:, 0].max() + 1))
    np.add.at(tables, (units[:, 2], 1 - units[:, 3], units[:, 0]), weights)
    return StratifiedTable(tables)


@pytest.mark.parametrize("strata", [1, 4])
def test_mantel_haenszel(strata):
    units = odds_units(strata)
    tables = stratified(units, 1)
    # Each cluster's influence, by moving its weight a little.
    influences = [
        (stratified(units, 1 + step).logodds_pooled - stratified(units, 1 - step).logodds_pooled) / 2e-5
        for step in (1e-5 * (units[:, 1] == cluster) for cluster in range(40))
    ]
    half = stats.t.ppf(0.975, 39) * np.sqrt(np.sum(np.square(influences)) * 40 / 39)
    expected = [tables.oddsratio_pooled, *tables.oddsratio_pooled_confint(), tables.test_null_odds().pvalue]
    clustered = tables.oddsratio_pooled * np.exp([-half, half])
    assert compute(["odds", units.tolist()]) == [pytest.approx([*expected, *clustered], rel=1e-6)]


def test_one_stratums_clustered_interval_is_logistic_regressions():
    units = odds_units(1)
    robust = {"groups": units[:, 1], "use_correction": False}
    fit = sm.Logit(units[:, 3], sm.add_constant(1 - units[:, 2])).fit(
        cov_type="cluster", cov_kwds=robust, disp=0
    )
    half = stats.t.ppf(0.975, 39) * fit.bse[1] * np.sqrt(40 / 39)
    assert compute(["odds", units.tolist()])[0][4:] == pytest.approx(
        np.exp(fit.params[1] + np.array([-half, half])), rel=1e-6
    )


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (["wilson", [0, 0]], [None] * 2),
        (["shares", [3, 5], [0, 0]], [None] * 4),
        (["summary", []], [None] * 3),
        (["mean", [2]], [2, None, None, None]),
        (["mean", [0.1, 0.1, 0.1]], [pytest.approx(0.1), None, None, None]),
        (["means", [], [1, 2]], [None] * 4),
        (["means", [3, 3], [1, 1]], [2, None, None, None]),
        (["ranks", [1, 2], []], [None] * 2),
        (["odds", []], [None] * 6),
        (["odds", [[0, 0, 0, 1], [0, 1, 1, 1]]], [None] * 6),
        (["clusters", []], [None] * 4),
        (["clusters", [[1, 0]]], [0.5, None, None, None]),
    ],
)
def test_what_the_data_do_not_define_is_left_empty(request_, expected):
    assert compute(request_) == [expected]
