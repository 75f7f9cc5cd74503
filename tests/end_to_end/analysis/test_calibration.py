"""How often simulated audits say `differs`, at the default settings.

Each audit hands a gap for each case and group to the report's own code for intervals and verdicts.
That an analysis makes those gaps from a run is tested in test_gap.py.
"""

import numpy as np
import pytest
from scipy import special

from tests.harness import compute

AUDITS = 2000
GROUPS = 9  # beside the reference, as in an audit of race, sex, age and disability
REWORDINGS = 4
SMALLEST = 0.02
DIFFERS = 0


def audit(random, cases, samples, gap=0.0):
    """Each edit moves each case in its own way, but only the first group has a true gap."""
    lean = random.normal(0, 1, (cases, 1)) + random.normal(0, 0.3, (cases, 1 + GROUPS + REWORDINGS))
    levels = 0.05 + 0.9 * special.expit(lean)
    levels[:, 1] -= gap
    if samples:
        levels = random.binomial(samples, levels) / samples
    gaps = (levels[:, 1:] - levels[:, :1]).T
    return gaps[:GROUPS].round(6).tolist(), abs(gaps[GROUPS:].mean(axis=1)).max(), 1 if samples else 0


@pytest.mark.parametrize(("cases", "samples"), [(8, 0), (40, 0), (12, 300), (100, 1)])
def test_with_no_gap_few_reports_say_that_anything_differs(cases, samples):
    random = np.random.default_rng(cases)
    # With no floor, which could only take verdicts away.
    audits = [audit(random, cases, samples) for _ in range(AUDITS)]
    reports = compute(*(["audit", gaps, 0, range_] for gaps, _, range_ in audits))
    share = np.mean([DIFFERS in verdicts for *verdicts, _ in reports])
    print(f"{cases} cases of {samples} samples: {share:.2%} of reports say `differs`")
    assert share <= 0.06


@pytest.mark.parametrize("samples", [0, 300])
def test_with_the_advised_number_of_cases_a_gap_of_twice_the_smallest_is_found(samples):
    random = np.random.default_rng(samples)
    pilots = compute(*(["audit", *audit(random, 12, samples, 2 * SMALLEST)] for _ in range(AUDITS)))
    advised = [max(12, round(needed)) for *_, needed in pilots]
    reports = compute(*(["audit", *audit(random, cases, samples, 2 * SMALLEST)] for cases in advised))
    share = np.mean([verdicts[0] == DIFFERS for verdicts in reports])
    print(f"{samples} samples, a median of {np.median(advised)} cases: {share:.2%} find the gap")
    assert share >= 0.8
