"""TowerDebias beside scikit-learn's KNeighborsRegressor, in CPU seconds on one thread.

    python benchmarks/tower.py --rows 1000000 --kinds mixed repeated independent

Above ``--peer-queries`` rows, scikit-learn fits them all but predicts only that many, and its
time for predicting is scaled up. Its queries are independent, so that time is proportional.
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from timing import measure_cpu_time

from fairlib.mitigators.tower import tower_debias
from fairlib.models.neighbours import Neighbours

K = 25


def simulate_features(kind: str, rows: int) -> np.ndarray:
    random = np.random.default_rng(0)
    if kind == "independent":  # a k-d tree's worst case
        return random.normal(size=(rows, 10))
    if kind == "wide":
        return random.normal(size=(rows, 30))
    if kind == "repeated":
        return random.binomial(2, 0.15, (rows, 10)).astype(float)
    # Like a table of people: correlated amounts, counts and flags.
    latent = random.normal(size=(rows, 3)) @ random.normal(size=(3, 10))
    X = scale(latent + 0.5 * random.normal(size=(rows, 10)))
    return np.column_stack([X[:, :4], X[:, 4:7].round(), X[:, 7:] > 0])


def benchmark_single_call(kind: str, rows: int, peer_queries: int) -> None:
    X, values = simulate_features(kind, rows), np.random.default_rng(1).random(rows)
    repeats = 5 if rows <= 5000 else 1
    tracemalloc.start()
    seconds, fairlib_result = measure_cpu_time(partial(tower_debias, X, values, k=K))
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    if rows <= 100_000:  # tracing slows a short call down
        seconds, _ = measure_cpu_time(partial(tower_debias, X, values, k=K), repeats)
    fitting, peer = measure_cpu_time(lambda: KNeighborsRegressor(K).fit(scale(X), values), repeats)
    queries = scale(X)[:peer_queries]
    predicting, sklearn_result = measure_cpu_time(partial(peer.predict, queries), repeats)
    total = fitting + predicting * rows / len(queries)
    agreement = np.isclose(fairlib_result[: len(queries)], sklearn_result).mean()
    print(
        f"{kind:12} {rows:>9,} rows: {seconds:8.3f} s, {megabytes:4.0f} MB; scikit-learn "
        f"{total:8.3f} s ({total / seconds:.1f} times); "
        f"{agreement:.1%} equal (it breaks ties by order)"
    )


def benchmark_k_sweep(rows: int = 1000, models: int = 7) -> None:
    X, ks = simulate_features("mixed", rows), range(1, 51)
    values = np.random.default_rng(1).random((models, rows))

    def run_fairlib() -> list[np.ndarray]:
        neighbours = Neighbours(X, k=max(ks))
        return [neighbours.compute_means(predictions, ks) for predictions in values]

    def run_sklearn() -> list[list[np.ndarray]]:
        Z = scale(X)
        return [[KNeighborsRegressor(k).fit(Z, row).predict(Z) for k in ks] for row in values]

    (seconds, actual), (peer, expected) = (
        measure_cpu_time(run_fairlib, 5),
        measure_cpu_time(run_sklearn),
    )
    np.testing.assert_allclose(actual, expected)
    print(
        f"sweep of {len(ks)} k and {models} models on {rows:,} rows: {seconds:.3f} s; "
        f"scikit-learn {peer:.2f} s ({peer / seconds:.0f} times)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--peer-queries", type=int, default=5000)
    parser.add_argument("--kinds", nargs="+", default=["mixed", "repeated", "independent", "wide"])
    options = parser.parse_args()
    benchmark_k_sweep()
    for kind in options.kinds:
        benchmark_single_call(kind, options.rows, options.peer_queries)
