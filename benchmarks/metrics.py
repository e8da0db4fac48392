"""CPU time of SPD, AOD and their confidence intervals, compared with aif360 and Fairlearn.

python benchmarks/metrics.py --rows 1000000 --draws 1000
"""

import argparse

import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
from timing import measure_cpu_time

import fairlib
from fairlib.mitigators.third_party import import_aif360_module

BOOTSTRAP_ROWS = 6000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--draws", type=int, default=1000)
    args = parser.parse_args()
    aif360 = import_aif360_module("sklearn.metrics")
    y, y_pred, codes = np.random.default_rng(0).integers(2, size=(3, args.rows))
    string_groups = pd.Series(np.array(["female", "male"])[codes])
    for group_type, groups in {"integer groups": codes, "text groups": string_groups}.items():
        y_indexed = pd.Series(y, pd.Index(groups, name="group"))
        arguments = {"y_true": y, "y_pred": y_pred, "sensitive_features": groups}
        implementations = {
            "fairlib": lambda arguments=arguments, reference=groups[0]: [
                metric(**arguments, reference=reference)
                for metric in (
                    fairlib.statistical_parity_difference,
                    fairlib.average_odds_difference,
                )
            ],
            "aif360": lambda y_indexed=y_indexed, reference=groups[0]: [
                metric(y_indexed, y_pred, priv_group=reference)
                for metric in (aif360.statistical_parity_difference, aif360.average_odds_difference)
            ],
            "Fairlearn": lambda arguments=arguments: [
                fairlearn.demographic_parity_difference(**arguments),
                fairlearn.equalized_odds_difference(**arguments),
            ],
        }
        for name, function in implementations.items():
            seconds, _ = measure_cpu_time(function, repeats=1 if name == "Fairlearn" else 3)
            print(f"{group_type}, {name}: {seconds:.4f} s")

    subsample = {"y_true": y, "y_pred": y_pred, "sensitive_features": codes}
    subsample = {name: values[:BOOTSTRAP_ROWS] for name, values in subsample.items()}
    seconds, _ = measure_cpu_time(
        lambda: fairlib.fairness_report(**subsample, draws=args.draws), repeats=3
    )
    print(f"intervals, fairlib (every metric): {seconds:.4f} s")
    seconds, _ = measure_cpu_time(
        lambda: fairlearn.MetricFrame(
            metrics=fairlearn.selection_rate,
            **subsample,
            n_boot=args.draws,
            ci_quantiles=[0.025, 0.975],
        )
    )
    print(f"bootstrap, Fairlearn (selection rate): {seconds:.1f} s")


if __name__ == "__main__":
    main()
