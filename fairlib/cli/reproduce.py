"""Compute the book's studies and store their results in results/."""

import argparse


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """What `reproduce_study` and `verify` share."""
    parser.add_argument(
        "studies",
        nargs="*",
        metavar="STUDY",
        help="such as test-shift or towerdebias; a wrong name lists them (default: all)",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one per core)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--fresh", action="store_true", help="recompute what is already stored")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on this Dask cluster")


def run(args: argparse.Namespace) -> int:
    from fairlib.papers.catalog import get_results_path, reproduce_study, validate_studies

    for study in validate_studies(args.studies):
        entries = reproduce_study(study, fresh=args.fresh, jobs=args.jobs, scheduler=args.scheduler)
        minutes = sum(entry.seconds for entry in entries) / 60
        where = get_results_path(study)
        print(f"{study}: {len(entries)} fits, {minutes:.1f} CPU minutes, in {where}", flush=True)
    return 0
