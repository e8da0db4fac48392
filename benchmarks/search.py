"""fairlib's searches beside RandomizedSearchCV: their CPU time, and whether they choose as well.

Each split draws its own training rows and candidates, runs both searches with their refits, and
scores both winners on all other rows. Finished splits are cached, so a rerun adds to them.

    python benchmarks/search.py --dataset taiwan --rows 2000 --splits 30 --classifiers rf xgb
"""

import argparse
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold, train_test_split
from timing import measure_cpu_time

import fairlib
from fairlib.metrics import counts as metrics
from fairlib.models.classifiers import CLASSIFIERS
from fairlib.models.encoding import make_encoder
from fairlib.models.search import clone_with_parameters
from fairlib.models.training import TrainingSet, find_duplicate_ids, fit_estimator
from fairlib.runner.run import run_plan
from fairlib.runner.tasks import Plan, Result, Task
from fairlib.stats.t_intervals import compute_corrected_interval

MARGIN = 0.005
CANDIDATES = 10


def build_reference_search(name, seed, wrap=lambda estimator: estimator, prefix=""):
    """The search as the thesis ran it: scikit-learn's, on the libraries' default solvers."""
    classifier = CLASSIFIERS[name]
    estimator = LogisticRegression() if name == "lr" else classifier.build(seed)
    grid = {prefix + key: values for key, values in classifier.grid.items()}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return RandomizedSearchCV(
        wrap(estimator), grid, n_iter=CANDIDATES, scoring="recall", cv=folds, random_state=seed
    )


def run_fast_search(name, X, y, seed):
    classifier = CLASSIFIERS[name]
    training = TrainingSet(
        X, y, duplicate_ids=find_duplicate_ids(X) if classifier.merges_duplicates else None
    )
    best_candidate = classifier.search(training, CANDIDATES, seed)
    return fit_estimator(
        clone_with_parameters(classifier.build(seed), best_candidate), training.build_sample()
    )


def compare_searches(data, name, rows, seed):
    y, groups = data.y.to_numpy(), data.groups.codes
    train, test = train_test_split(
        np.arange(len(y)), train_size=rows, stratify=y, random_state=seed
    )
    encoder = make_encoder()
    X, X_test = encoder.fit_transform(data.X.iloc[train]), encoder.transform(data.X.iloc[test])
    CLASSIFIERS[name].build(seed)  # imports are not part of either search
    searches = {
        "plain": lambda: build_reference_search(name, seed).fit(X, y[train]),
        "fast": lambda: run_fast_search(name, X, y[train], seed),
    }
    record = {}
    for route, search in searches.items():
        with warnings.catch_warnings(action="ignore"):
            seconds, model = measure_cpu_time(search)
        counts = metrics.confusion_counts(y[test], model.predict(X_test), groups[test], 2)
        record[route] = {
            "seconds": seconds,
            "recall": metrics.compute_recall(counts),
            "accuracy": metrics.compute_accuracy(counts),
            "spd": metrics.compute_spd(counts, 0)[1],
            "aod": metrics.compute_aod(counts, 0)[1],
        }
    return Result(record)


def print_report(name, records):
    baseline, fast = (
        np.mean([record[route]["seconds"] for record in records]) for route in records[0]
    )
    print(f"{name}: plain {baseline:.2f} s, fairlib {fast:.2f} s, ratio {baseline / fast:.1f}")
    for metric in ("recall", "accuracy", "spd", "aod"):
        differences = [record["fast"][metric] - record["plain"][metric] for record in records]
        # Given the dataset, the splits are independent draws.
        mean, low, high = compute_corrected_interval(differences, test_train_ratio=0, level=0.9)
        verdict = "within" if low >= -MARGIN and high <= MARGIN else "INCONCLUSIVE"
        verdict = "OUTSIDE" if low > MARGIN or high < -MARGIN else verdict
        print(f"  {metric:9}{mean:+.4f}  90% interval {low:+.4f} to {high:+.4f}  {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="taiwan", help="a dataset with two groups")
    parser.add_argument("--rows", type=int, default=2000, help="training rows")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--classifiers", nargs="+", default=["lr", "dt", "xgb", "rf"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fresh", action="store_true", help="ignore the cached splits")
    args = parser.parse_args()
    for name in args.classifiers:
        tasks = []
        for seed in range(args.splits):
            arguments = {"name": name, "rows": args.rows, "seed": seed}
            identity = {"benchmark": [args.dataset, CLASSIFIERS[name].revision], **arguments}
            tasks.append(Task(compare_searches, arguments, identity, f"{name}, split {seed}"))
        plan = Plan(tasks, lambda: fairlib.load(args.dataset))
        print_report(
            name, [entry.record for entry in run_plan(plan, jobs=args.jobs, cache=not args.fresh)]
        )


if __name__ == "__main__":
    main()
