"""The output of `apply` and `debias`: a copy of the input table with additional columns."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from fairlib.data.files.outputs import write_file_atomically
from fairlib.data.files.table import RawTable
from fairlib.data.files.write import check_writable, write_with_columns
from fairlib.data.read import Source


@contextmanager
def open_column_writer(
    table: RawTable, names: list[str], out: Path | str | None, model_path: Path | None = None
) -> Generator[Callable[[pd.DataFrame], list[str]]]:
    """Check that ``out`` can hold ``table`` and the columns ``names``, and yield a writer.

    The writer takes the new columns and returns notes. If ``out`` is None, it writes nothing.
    """
    if out is None:
        yield lambda _: []
        return
    path = Path(out).expanduser()
    with write_file_atomically(
        path, inputs=list(filter(None, [table.path, model_path]))
    ) as directory:
        check_writable(table, names, path)
        yield lambda columns: write_with_columns(table, columns, directory / path.name)


def get_output_index(table: RawTable, source: Source) -> pd.Index:
    """Return the index of ``table``'s rows: a DataFrame's labels, or a file's row numbers."""
    row_numbers = table.cells.index
    return source.index[row_numbers - 1] if isinstance(source, pd.DataFrame) else row_numbers
