"""Maintenance commands for a checkout: ``python -m fairlib.report.publish {pairs,preview,pdf}``."""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import mkdtemp

from fairlib.errors import InputError, RunError
from fairlib.report.publish.kernels import RESOURCE_ROOT, NotebookRun, list_notebooks
from fairlib.report.publish.pages import read_runs, update_paired_notebooks
from fairlib.report.publish.pdf import write_book_pdf
from fairlib.report.publish.preview import write_preview


def _update_pairs(names: list[str]) -> None:
    """Execute notebooks (default: all) and write the .ipynb file paired with each .py file."""
    update_paired_notebooks([Path(name).stem for name in names or list_notebooks()])


def _build_preview(names: list[str]) -> None:
    """Build pages ('thesis/*-shift'), or notebooks with their defaults, in a new directory."""
    book_runs = read_runs(RESOURCE_ROOT / "book")
    runs = []
    for name in names or ["index"]:
        runs += [run for run in book_runs if fnmatch(run.page, name)] or [NotebookRun(name, name)]
    directory = Path(mkdtemp(prefix="fairlib-preview-"))
    warnings = write_preview(runs, directory, title="Preview")
    print(*warnings, directory / "html" / "index.html", directory / "preview.pdf", sep="\n")


def _build_pdf(names: list[str]) -> None:
    """Typeset the built book as one PDF (default: _build/book.pdf)."""
    pdf_path = Path(names[0]) if names else RESOURCE_ROOT / "_build" / "book.pdf"
    write_book_pdf(RESOURCE_ROOT, pdf_path)
    print(pdf_path)


def main() -> None:
    """Parse the command line and run the subcommand."""
    handlers = {"pairs": _update_pairs, "preview": _build_preview, "pdf": _build_pdf}
    parser = argparse.ArgumentParser(prog="python -m fairlib.report.publish")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for command, handler in handlers.items():
        subparsers.add_parser(command, help=handler.__doc__).add_argument("names", nargs="*")
    arguments = parser.parse_args()
    try:
        handlers[arguments.command](arguments.names)
    except (InputError, RunError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
