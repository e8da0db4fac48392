"""Add a debiased column to a file of a black box's predictions."""

import argparse
from pathlib import Path

from fairlib.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("file", type=Path, help=options.FILE_HELP)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="the copy to write")
    parser.add_argument(
        "--method",
        choices=["tower", "parity"],
        default="tower",
        help="average over similar rows (the default), or give each group the same distribution",
    )
    parser.add_argument("--k", type=int, default=25, help="rows to average over (default: 25)")
    parser.add_argument(
        "--threshold",
        metavar="T",
        type=float,
        help="for the error: scores from T up are positive (default: 0.5)",
    )
    parser.add_argument("--no-target", action="store_true", help="no column holds the true outcome")
    options.add_json(parser)
    options.add_read_options(
        parser, required="prediction", target="the true outcome: no feature, and gives the error"
    )


def run(args: argparse.Namespace) -> int:
    """Write the copy, and print Kendall's tau and the error before and after."""
    from fairlib.remediation.debias import debias
    from fairlib.report.debias import build_debias_record, format_debias_text

    parameters = options.select_options(args, "no_target", "method", "k", "threshold", "out")
    result = debias(args.file, **parameters, **options.get_read_options(args))
    options.print_result(
        args, build_debias_record(result, args.out), format_debias_text(result, args.out)
    )
    return 0
