"""CPU time of the fair linear models, beside R's fairml and an unconstrained fit.

python benchmarks/fair_linear.py [--rows N]
"""

import argparse
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from timing import measure_cpu_time

import fairlib
from fairlib.mitigators.fair_linear import BoundWarning
from fairlib.models.encoding import make_encoder

# CPU seconds of fairml 0.8, recorded on the same kind of machine: this script does not run R.
FAIRML = {
    ("law", 20_800, "ridge-sp"): 0.45,
    ("compas", 5_497, "ridge-sp"): 0.7,
    ("law", 2_000, "zafar"): 11.8,
    ("compas", 5_497, "zafar"): 18.0,
}


def build_fair_models(regression: bool) -> dict:
    ridge = fairlib.FairRidgeRegressor if regression else fairlib.FairRidgeClassifier
    return {
        "ridge-sp": ridge(),
        "ridge-eo": ridge(definition="eo-komiyama"),
        "zafar": fairlib.ZafarRegressor() if regression else fairlib.ZafarClassifier(),
        **({"komiyama": fairlib.KomiyamaRegressor()} if regression else {}),
    }


def benchmark_dataset(name: str, rows: int | None) -> None:
    data = fairlib.load(name).blind()
    if rows:
        data = data.take(np.random.default_rng(0).choice(len(data), rows, replace=rows > len(data)))
    regression = data.labels is None
    baseline = make_pipeline(
        make_encoder(), LinearRegression() if regression else LogisticRegression()
    )
    plain_seconds, _ = measure_cpu_time(partial(baseline.fit, data.X, data.y), 3)
    print(f"{name}, {len(data):,} rows (scikit-learn with no bound: {plain_seconds:.3f} s)")
    for label, model in build_fair_models(regression).items():
        fit = partial(model.fit, data.X, data.y, sensitive_features=data.sensitive)
        seconds, _ = measure_cpu_time(fit, 3)
        tracemalloc.start()
        fit()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        line = f"  {label:9}{seconds:6.3f} s{megabytes:6.0f} MB  unfairness {model.unfairness_:.3f}"
        if not model.bound_met_:
            line += " (0.1 cannot be met)"
        if fairml_seconds := FAIRML.get((name, len(data), label)):
            line += f"  fairml {fairml_seconds} s, {fairml_seconds / seconds:.0f} times as long"
        print(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="resample each dataset to this size")
    size = parser.parse_args().rows
    warnings.simplefilter("ignore", BoundWarning)
    for dataset in ("svcensus", "law", "compas", "churn", "dutch"):
        benchmark_dataset(dataset, size)
    if size is None:
        benchmark_dataset("law", 2_000)
