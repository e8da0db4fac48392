"""A table's raw cells, and their conversion to numbers, dates or categories."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairlib.data.columns import codes, dates, numbers, values
from fairlib.data.files.delimited import DelimitedText
from fairlib.data.files.layout import check_size
from fairlib.data.schema import ReadOptions
from fairlib.errors import InputError, format_parameter, validate_choice


@dataclass
class RawTable:
    """A file's raw cells, indexed by row number, with the options and metadata to convert them."""

    name: str
    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    # The source file
    path: Path | None = None
    header_row: int = 0
    skipped_row_count: int = 0
    sheet: str | None = None
    delimited: DelimitedText | None = None
    # Columns that share a name are numbered: those that differ, and the surplus equal ones.
    conflicting_columns: dict[str, list[str]] = field(default_factory=dict)
    duplicate_columns: list[str] = field(default_factory=list)
    # Metadata by column. A partly labelled column has labels in `cells`, and its numbers here.
    numeric_cells: dict[str, pd.Series] = field(default_factory=dict)
    declared_missing: dict[str, list[str]] = field(default_factory=dict)
    unsupported_formats: dict[str, str] = field(default_factory=dict)
    # `date_format` may be detected. `default_formats` has the first file's "decimal" and "dates".
    options: ReadOptions = field(default_factory=ReadOptions)
    date_format: str | None = None
    default_formats: Mapping[str, str | None] = field(default_factory=dict)
    # How many numbers `missing` has masked, by column
    masked_counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_frame(cls, name: str, frame: pd.DataFrame, index: pd.Index | None = None) -> RawTable:
        """Build a table with unique column names. The default ``index`` counts rows from 1."""
        check_size(*frame.shape)
        if frame.empty:
            raise InputError("the table has no rows of data.")
        header = values.normalise_texts(list(frame.columns.to_flat_index()))
        names = pd.Index([text or f"column {number}" for number, text in enumerate(header, 1)])
        index = pd.RangeIndex(1, len(frame) + 1) if index is None else index
        table = cls(name, frame.set_axis(index))
        unique_names = names.to_numpy(object, copy=True)
        for duplicate in names[names.duplicated()].unique():
            first, *others = (column for _, column in frame.loc[:, names == duplicate].items())
            numbered = [f"{duplicate} ({number})" for number in range(1, len(others) + 2)]
            if all(map(first.equals, others)):
                numbered[0] = duplicate
                table.duplicate_columns += numbered[1:]
                table.notes.append(
                    f"The column {duplicate!r} occurs {len(numbered)} times, and is read once."
                )
            else:
                table.conflicting_columns[duplicate] = numbered
            unique_names[names == duplicate] = numbered
        table.cells.columns = pd.Index(unique_names, dtype="str")
        return table

    def has_column(self, name: object) -> bool:
        """Return whether ``name`` matches a column."""
        return bool(self._match_columns(name))

    def find_column(self, name: object) -> str:
        """Return the one column that ``name`` matches, ignoring case and spacing."""
        matches = self.find_columns(name)
        if len(matches) > 1:
            raise InputError(
                f"Several columns that differ are called {name!r}: name one of "
                f"{values.format_names(matches)}."
            )
        return matches[0]

    def find_columns(self, name: object) -> list[str]:
        """Return every column that ``name`` matches, and raise if there is none."""
        return self._match_columns(name) or [validate_choice(name, self.cells.columns, "column")]

    def check_unique_column_name(self, name: str, excluded: set[str]) -> None:
        """Raise if a different column has the same name, unless that one is in ``excluded``."""
        for duplicate, columns in self.conflicting_columns.items():
            if name in columns and set(columns) - excluded - {name}:
                ignore, keep = map(format_parameter, ["ignore", "keep"])
                raise values.ColumnError(
                    f"Column {name!r} differs from another that is called {duplicate!r} too",
                    f"name one in {ignore}, or both in {keep}",
                )

    def parse_column(self, name: object) -> pd.Series:
        """Return a column as float64 if it is numeric, and otherwise as a categorical."""
        name = self.find_column(name)
        cells, missing = self.cells[name], self.get_missing_keys(name)
        if name in self.unsupported_formats:
            raise values.ColumnError(
                f"Column {name!r} has the date format {self.unsupported_formats[name]}, whose "
                "business calendar is not in the file",
                "convert it to %td in Stata",
                alternative=f"name the column in {format_parameter('ignore')}",
            )
        if name in self.numeric_cells:
            is_missing = self.parse_categorical(name).isna()
            cells = self.numeric_cells[name].loc[cells.index].mask(is_missing)
            self._add_note(f"Column {name!r} is partly labelled, and is read as numbers.")
        column = numbers.parse_numbers(cells, self.decimal_mark, missing)
        if column is None:
            return self.parse_categorical(name)
        if missing:
            missing_codes = pd.to_numeric(pd.Series(missing).str.replace(",", "."), errors="coerce")
            if (is_code := column.isin(missing_codes.dropna())).any():
                self.masked_counts[name] = int(is_code.sum())
                column = column.mask(is_code)
        if (is_infinite := np.isinf(column)).any():
            raise values.ColumnError(
                f"Column {name!r} is infinite in row {is_infinite.idxmax()}",
                values.format_missing_option([column[is_infinite].iloc[0]], name),
            )
        return column

    def parse_checked_column(self, name: object, *, include_zero: bool = False) -> pd.Series:
        """Return `parse_column`, but raise on a sentinel value unless it is in ``keep``."""
        column = self.parse_column(name)
        is_kept = any(column.name in self._match_columns(kept) for kept in self.options.keep)
        if column.dtype == float and not is_kept:
            codes.check_no_sentinels(column, include_zero=include_zero)
        return column

    def parse_categorical(self, name: object) -> pd.Series:
        """Return a column as a categorical, even if it is numeric."""
        cells = self.cells[self.find_column(name)]
        return values.to_categorical(cells, self.get_missing_keys(cells.name))

    def parse_dates(self, name: object) -> pd.Series:
        """Return a column as days. A note states any field order that the user did not give."""
        cells = self.cells[self.find_column(name)]
        date_format = self.date_format or self.default_formats.get("dates")
        parsed = dates.parse_dates(cells, self.get_missing_keys(cells.name), date_format)
        if parsed.assumed_order and not self.date_format:
            other_order = "mdy" if parsed.assumed_order == "dmy" else "dmy"
            self._add_note(
                f"Dates in {cells.name!r} were read {dates.FIELD_ORDERS[parsed.assumed_order]}, as "
                f"in the training or first file. If they are not, give "
                f"{format_parameter('dates', other_order)}."
            )
        self.date_format = self.date_format or parsed.detected_order
        return parsed.days

    def select_rows(self, mask: np.ndarray) -> RawTable:
        """Return the rows in ``mask``, with the decimal mark inferred from all rows."""
        options = replace(self.options, decimal=self.decimal_mark)
        return replace(self, cells=self.cells[mask], options=options)

    def get_missing_keys(self, name: object) -> list[str]:
        """Return the keys of the values that the file or the user declares missing in a column."""
        missing = list(self.declared_missing.get(str(name), []))
        for option in self.options.missing:
            column, _, value = option.partition("=")
            if not (value and self.has_column(column)):
                missing.append(option)
            elif name in self._match_columns(column):
                missing.append(value)
        return [values.compute_key(value) for value in missing]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The user's decimal mark, or the one that the file's unambiguous columns agree on."""
        if self.options.decimal:
            return self.options.decimal
        if marks := numbers.detect_decimal_marks(self.cells):
            return marks.pop() if len(marks) == 1 else None
        if self.delimited and self.delimited.delimiter == ",":
            return "."
        return self.default_formats.get("decimal")

    def _add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _match_columns(self, name: object) -> list[str]:
        if name in self.cells.columns:
            return [str(name)]
        aliases = {column: [column] for column in self.cells.columns} | self.conflicting_columns
        key = values.compute_key(name)
        matches = [alias for alias in aliases if values.compute_key(alias) == key]
        return [column for alias in matches for column in aliases[alias]]
