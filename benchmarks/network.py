"""AdversarialDebiasing beside aif360's: CPU time per fit, and results over seeds.

python benchmarks/network.py --dataset taiwan --rows 24000 --seeds 10
"""

import argparse
import os

import pandas as pd
from scipy.stats import ttest_ind
from timing import measure_cpu_time

import fairlib
from fairlib.mitigators.third_party import Aif360Adversarial
from fairlib.runner.pools import ONE_THREAD


def measure_model(model, train, test):
    seconds, _ = measure_cpu_time(
        lambda: model.fit(train.X, train.y, sensitive_features=train.sensitive)
    )
    report = fairlib.fairness_report(
        test.y, model.predict(test.X), sensitive_features=test.sensitive
    )
    return {"seconds": seconds, **report["value"].droplevel("group")[["spd", "aod", "accuracy"]]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="taiwan", help="a dataset with two groups")
    parser.add_argument("--rows", type=int, default=24_000, help="training rows")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    os.environ.update(ONE_THREAD)
    data = fairlib.load(args.dataset)
    train, test = data.take(slice(args.rows)), data.take(slice(args.rows, None))
    runs = {fairlib.AdversarialDebiasing: [], Aif360Adversarial: []}
    for estimator_class in runs:
        measure_model(estimator_class(epochs=1), train, test)  # imports and compiles
    for seed in range(args.seeds):
        for estimator_class, rows in runs.items():
            rows.append(measure_model(estimator_class(random_state=seed), train, test))
    fairlib_runs, aif360_runs = map(pd.DataFrame, runs.values())
    table = {
        "fairlib": fairlib_runs.mean(),
        "sd": fairlib_runs.std(),
        "aif360": aif360_runs.mean(),
        "its sd": aif360_runs.std(),
    }
    print(
        pd.DataFrame(table)
        .assign(p=ttest_ind(fairlib_runs, aif360_runs, equal_var=False).pvalue)
        .round(4)
    )
    print(f"ratio {aif360_runs['seconds'].mean() / fairlib_runs['seconds'].mean():.1f}")


if __name__ == "__main__":
    main()
