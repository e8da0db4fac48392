"""Adapting, shift curves and detection, beside a sort of the scores and Fairlearn."""

import argparse

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LogisticRegression
from timing import measure_cpu_time

from fairlib.data.groups import encode_groups
from fairlib.metrics.breaking import breaking_point, shift_curve
from fairlib.metrics.counts import compute_spd, confusion_counts
from fairlib.metrics.prevalence import estimate_base_rates
from fairlib.mitigators.barycentre import ParityMap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1_000_000)
rows = parser.parse_args().rows

rng = np.random.default_rng(0)
codes = rng.integers(2, size=rows)
y = (rng.random(rows) < 0.2 + 0.05 * codes).astype(int)
X = rng.normal(1.5 * y)[:, None]
model = LogisticRegression().fit(X, y)
scores, groups = model.predict_proba(X)[:, 1], encode_groups(codes)
later = rng.permutation(scores)
fitted = ParityMap().fit(scores, groups)


def compute_curve() -> None:
    counts = confusion_counts(y, scores > 0.5, codes, 2)
    rates = np.column_stack([np.full(101, 0.2), np.linspace(0, 1, 101)])
    shift_curve(counts, rates, lambda shifted: compute_spd(shifted, 0))
    breaking_point(counts, 0)


def run_fairlearn() -> None:
    peer = ThresholdOptimizer(estimator=model, prefit=True, predict_method="predict_proba")
    peer.fit(X, y, sensitive_features=codes).predict(X, sensitive_features=codes, random_state=0)


jobs = {
    "np.argsort of the scores": lambda: np.argsort(scores),
    "np.argsort of the scores, stable": lambda: np.argsort(scores, kind="stable"),
    "counts, a shift curve and a breaking point, with intervals": compute_curve,
    "base-rate estimates with intervals": lambda: estimate_base_rates(
        scores, y, groups, later, groups
    ),
    "adapt": lambda: fitted.adapt(later, groups),
    "adapt, pooled": lambda: fitted.adapt(later, groups, pool=True),
    "fit and map the scores": lambda: ParityMap().fit(scores, groups).transform(scores, groups),
}
print(f"CPU seconds on {rows:,} rows")
for name, job in jobs.items():
    print(f"{measure_cpu_time(job, repeats=3)[0]:8.3f}  {name}")
print(f"{measure_cpu_time(run_fairlearn)[0]:8.3f}  Fairlearn's ThresholdOptimizer: fit and predict")
