"""Reading of CSV files as spreadsheets export them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import chardet

from gaitway import InvalidRequestError
from gaitway.cli.terminal import escape_text, print_warning

type Row = tuple[int, list[str]]
"""A row's line number and its cells."""
type HeaderPredicate = Callable[[list[str]], bool]

_DELIMITERS = "\t;|,"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_MOJIBAKE_PATTERN = re.compile(r"[^\x00-\x7f]{3,}|[\xa1-\xa9\xac-\xaf\xb3\xb9\xbc-\xbf][A-Za-z]+")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PADDING = r"[\s\ufeff\u200b\u200e\u200f\x1a]+"
_QUOTED_PATTERN = re.compile(r'=?"([^"]*)"')  # Excel's ="007", or a path from "Copy as path"


def read_csv_rows(file: Path, encoding: str | None, is_header: HeaderPredicate) -> list[Row] | None:
    """Return the header and the non-blank rows below it, or None if no row is a header.

    Args:
        encoding: None detects UTF-8, UTF-16 or Windows-1252.
        is_header: Returns whether a row's cells are the header.

    Raises:
        InvalidRequestError: The encoding, the delimiter or the quoting is invalid or ambiguous.
    """
    lines = io.StringIO(_read_text(file, encoding), newline=None).readlines()
    if (span := _find_header(lines, is_header)) is None:
        return None
    header = "".join(lines[span])
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_DELIMITERS, key=header.count, reverse=True)
    with suppress(csv.Error):
        delimiter = sniffer.sniff(header, _DELIMITERS).delimiter
        rows = list(_parse_rows(file, lines, span.start, delimiter))
        if is_header(rows[0][1]):
            return rows
    raise InvalidRequestError(
        f"{file}, line {span.start + 1}: the header's delimiter is ambiguous. Remove commas, "
        "semicolons and bars from the column names."
    )


def _read_text(file: Path, encoding: str | None) -> str:
    data = file.read_bytes()
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise InvalidRequestError(f"{file} is a workbook or an archive. Save the list as CSV.")
    codec = encoding or chardet.detect(data, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    hint = 'Save it as "CSV UTF-8", or name its encoding, as in --encoding cp1251.'
    try:
        text = data.decode(codec)
    except (UnicodeError, LookupError) as error:
        raise InvalidRequestError(f"Cannot read {file} as {codec}. {hint}") from error
    # A few names are too little text to detect a code page, and a garbled id must not be enrolled.
    if codec == "Windows-1252" and not encoding and not text.isascii():
        if match := _MOJIBAKE_PATTERN.search(text):
            raise InvalidRequestError(f"{file} has an unknown code page: see {match[0]!r}. {hint}")
        print_warning(
            escape_text(f"Reading {file} as Windows-1252. If names look wrong, give --encoding.")
        )
    return text


def _find_header(lines: list[str], is_header: HeaderPredicate) -> slice | None:
    """Return the header's line range, splitting at every delimiter. Titles may precede it."""
    reader = csv.reader((re.sub(f"[{_DELIMITERS}]", ",", x) for x in lines), skipinitialspace=True)
    start = 0
    with suppress(csv.Error):
        for cells in reader:
            if is_header(cells):
                return slice(start, reader.line_num)
            start = reader.line_num
    return None


def _parse_rows(file: Path, lines: list[str], start: int, delimiter: str) -> Iterator[Row]:
    # Strict mode, which detects unbalanced quotes, also rejects spaces after a closing quote.
    unpadded = (re.sub(f'" +(?=[{delimiter}]|$)', '"', line) for line in lines[start:])
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = start + 1
    try:
        for cells in reader:
            if any(cells := list(map(_clean_cell, cells))):
                yield line_number, cells
            line_number = start + 1 + reader.line_num
    except csv.Error as error:
        raise InvalidRequestError(
            f"{file}, line {line_number}: unbalanced quotes ({error}). Correct that line."
        ) from error


def _clean_cell(cell: str) -> str:
    cell = re.sub(f"^{_PADDING}|{_PADDING}$", "", cell)
    return match[1].strip() if (match := _QUOTED_PATTERN.fullmatch(cell)) else cell
