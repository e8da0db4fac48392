"""Time and peak memory of one fold's fits on an enlarged dataset, or on IPUMS extracts.

python benchmarks/scale.py --times 10
python benchmarks/scale.py --ipums synthetic-2011.csv synthetic-2001.csv
"""

import argparse
import os
import resource
from dataclasses import replace

import numpy as np

import fairlib
from fairlib.papers.thesis.protocol import MITIGATORS, build_thesis_study, resolve_period_datasets
from fairlib.runner.pools import ONE_THREAD
from fairlib.runner.run import run_plan


def replicate_taiwan(copy_count):
    """Repeat each row ``copy_count`` times, with jitter so that fits cannot deduplicate rows."""
    data = fairlib.load("taiwan")
    data = data.take(np.tile(np.arange(len(data)), copy_count))
    amounts = data.X.filter(like="AMT")
    noise = np.random.default_rng(0).normal(1, 0.1 * (copy_count > 1), amounts.shape)
    return replace(data, X=data.X.assign(**amounts * noise))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=1, help="multiples of Taiwan's 30,000 rows")
    parser.add_argument("--ipums", nargs=2, metavar=("2011", "2001"))
    parser.add_argument("--mitigators", nargs="+", default=MITIGATORS)
    args = parser.parse_args()
    os.environ.update(ONE_THREAD)
    data = (
        resolve_period_datasets(None, None, *args.ipums)
        if args.ipums
        else (replicate_taiwan(args.times), "test")
    )
    study = build_thesis_study(*data, mitigators=args.mitigators)
    shared = study.plan.load_shared()
    for task in study.plan.tasks[: len(study.models)]:
        (entry,) = run_plan(
            replace(study.plan, tasks=[task], load_shared=lambda: shared), jobs=1, cache=False
        )
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{task.label}: {entry.seconds:.1f} s, cumulative peak {peak_gb:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
