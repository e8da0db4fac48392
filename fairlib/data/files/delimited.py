"""Parse delimited text into string columns, and append fields to it byte for byte.

Arrow parses the body. The `csv` module reads what Arrow cannot: records of unequal width, and
the line at which each record ends.
"""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from fairlib.data.files.layout import HEADER_ROWS, MAX_BYTES, check_size, find_header
from fairlib.errors import InputError, format_parameter

# Each delimiter, and whether spaces after it are padding. Space-aligned columns come last.
_DIALECTS = [(",", True), (";", True), ("\t", True), ("|", True), (" ", False), (" ", True)]
_QUOTED_FIELD = rb'"[^"]*(?:""[^"]*)*"'
_MAX_RAGGED_ROWS = 1_000
_BLOCK_SIZE = 2**21
# UnicodeDammit logs the failure that `from_bytes` raises, which would print it twice.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


@contextmanager
def _lift_field_size_limit() -> Iterator[None]:
    """Lift the `csv` module's process-wide limit of 131,072 characters, then restore it."""
    previous_limit = csv.field_size_limit(MAX_BYTES - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


@dataclass(frozen=True)
class DelimitedText:
    """The content of a delimited file, with the encoding and dialect to write it back."""

    content: bytes  # in UTF-8
    encoding: str
    byte_order_mark: str
    delimiter: str
    is_padded: bool

    @classmethod
    def from_bytes(
        cls, content: bytes, expected_keys: set[str], encoding: str | None = None
    ) -> DelimitedText:
        """Decode ``content``, and select the dialect whose header has most ``expected_keys``."""
        # The first encoding that decodes is used: statistical detectors misclassify some UTF-8.
        is_ascii = encoding is None and content.isascii()
        decoded = UnicodeDammit(
            content[:100_000] if is_ascii else content,
            [encoding] if encoding else [],
            user_encodings=["utf-8", "windows-1252"],
        )
        text = decoded.unicode_markup
        if not text or decoded.contains_replacement_characters or text.count("\0", 0, 200) > 5:
            raise InputError(
                "it is not text in UTF-8, UTF-16 or Windows-1252. For other text give "
                f"{format_parameter('encoding')}, and for another format its usual extension, such "
                "as .xlsx, .parquet or .dta."
            )
        mark = "\ufeff" if decoded.detector.sniffed_encoding else ""
        content, encoding = content if is_ascii else text.encode(), str(decoded.original_encoding)
        dialects = [dialect for dialect in _DIALECTS if dialect[0] in text[:100_000]] or _DIALECTS
        candidates = [cls(content, encoding, mark, *dialect) for dialect in dialects]
        return max(candidates, key=lambda candidate: candidate._score_dialect(expected_keys))

    @_lift_field_size_limit()
    def read_head(self) -> list[list[str]]:
        """Return the first records, which include the header."""
        return list(islice(self._read_records(_iterate_lines(self.content)), HEADER_ROWS)) or [[]]

    @_lift_field_size_limit()
    def read_body(self, header_row: int, width: int) -> tuple[pd.DataFrame, dict[int, list[str]]]:
        """Return the records below the header that have ``width`` fields, and the other ones."""
        content = self._strip_padding()
        try:
            parsed, invalid_rows = self._parse(content, width, _BLOCK_SIZE)
        except pa.ArrowInvalid:  # A record is longer than a block.
            parsed, invalid_rows = self._parse(content, width, min(len(content), MAX_BYTES - 1))
        record_count = len(parsed) + len(invalid_rows)
        check_size(record_count - header_row)
        if b'"' in content and record_count < _count_lines(content):
            self._check_quotes(content)
        records = (
            (number, next(self._read_records([text])))
            for number, text in invalid_rows.items()
            if number > header_row
        )
        non_empty = ((number, fields) for number, fields in records if "".join(fields).strip())
        columns = {index: pd.array(column, dtype="str") for index, column in enumerate(parsed)}
        row_numbers = pd.RangeIndex(1, record_count + 1).difference(list(invalid_rows))
        body = pd.DataFrame(columns, row_numbers, copy=False).loc[header_row + 1 :]
        return body, dict(islice(non_empty, _MAX_RAGGED_ROWS))

    @_lift_field_size_limit()
    def append_fields(self, fields: Mapping[int, Sequence[str]]) -> bytes:
        """Return the file's bytes with ``fields`` appended to their records, numbered from 1."""
        lines = list(_iterate_lines(self.content))
        reader = self._read_records(lines)
        for number, _ in enumerate(reader, start=1):
            line = lines[reader.line_num - 1]
            end = len(line.rstrip("\r\n"))
            appended = "".join(map(self._format_field, fields.get(number, ())))
            lines[reader.line_num - 1] = line[:end] + appended + line[end:]
        return "".join([self.byte_order_mark, *lines]).encode(self.encoding)

    @property
    def _is_aligned(self) -> bool:
        return self.delimiter == " " and self.is_padded

    def _format_field(self, field: str) -> str:
        has_special = self.delimiter in field or '"' in field or "\n" in field
        if has_special or (self._is_aligned and not field):
            field = '"' + field.replace('"', '""') + '"'
        return self.delimiter + field

    def _parse(
        self, content: bytes, width: int, block_size: int
    ) -> tuple[pa.Table, dict[int, str]]:
        """Return the records with ``width`` fields, and the text of the others by row number."""
        invalid_rows = {}

        def skip_row(row: pyarrow.csv.InvalidRow) -> str:
            invalid_rows[row.number] = row.text
            return "skip"

        types = {str(index): pa.large_string() for index in range(width)}
        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            # Row numbers are known only in a single thread.
            pyarrow.csv.ReadOptions(
                column_names=[*types], use_threads=False, block_size=block_size
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=skip_row,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types),
        )
        return parsed, invalid_rows

    def _score_dialect(self, expected_keys: set[str]) -> tuple[int, bool, bool, int]:
        """Rank by the header first, because decimal commas can outnumber the delimiters."""
        records = self.read_head()
        header_index, match_count = find_header(records, expected_keys)
        width = len(records[header_index])
        has_width = [len(record) == width for record in records[header_index:] if any(record)]
        is_table = width > 1 and sum(has_width) > len(has_width) / 2
        return match_count, is_table, self.delimiter != " ", sum(has_width)

    def _strip_padding(self) -> bytes:
        """Arrow reads a quote after a space as a literal, and two spaces as an empty field."""
        content, delimiter = self.content, self.delimiter.encode()
        if self._is_aligned:
            return re.sub(rb"(?m)(%s)|^ +| +(?= |\r?$)" % _QUOTED_FIELD, rb"\1", content)
        if self.is_padded and b'"' in content and delimiter + b' "' in content:
            pattern = rb"(?m)(^|%s) *(%s)" % (re.escape(delimiter), _QUOTED_FIELD)
            return re.sub(pattern, rb"\1\2", content)
        return content

    def _check_quotes(self, content: bytes) -> None:
        """Raise if a multi-line field comes from an unmatched quote, which would merge rows."""
        reader, line_number = self._read_records(_iterate_lines(content), strict=True), 1
        try:
            for _ in reader:
                line_number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"a quotation mark in line {line_number} is unmatched.") from error

    def _read_records(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        lines = map(str.strip, lines) if self._is_aligned else lines
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.is_padded, strict=strict
        )


def _iterate_lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _count_lines(content: bytes) -> int:
    count = content.count(b"\n")
    if b"\r" in content:
        count += content.count(b"\r") - content.count(b"\r\n")
    return count + (not content.endswith((b"\r", b"\n")))
