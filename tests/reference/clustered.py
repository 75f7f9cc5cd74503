"""What statsmodels makes of clustered values."""

from typing import Any

import numpy as np
import statsmodels.api as sm


def clustered_mean(values: Any, clusters: Any) -> list[float]:
    """The mean, its interval and its p."""
    groups = np.unique(clusters, return_inverse=True)[1]
    fit = sm.OLS(np.asarray(values, dtype=float), np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    return [fit.params[0], *fit.conf_int()[0], fit.pvalues[0]]
