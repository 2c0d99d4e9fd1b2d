"""Enrollment items from the rows of a CSV file."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import typer

from gaitway import InvalidRequestError
from gaitway.cli.batch.csv_reader import read_csv_rows
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.cli.options import parse_ratio
from gaitway.cli.times import infer_day_first, parse_time

# Each column's header names, without case, spaces or punctuation, in groups of falling priority.
_HEADER_NAMES = {
    "subject": ({"subject", "subjectid"}, {"person", "personid", "name", "fullname", "id"}),
    "path": (
        {"path", "filepath", "videopath"},
        {"file", "filename", "video", "videofile", "clip", "media", "folder"},
    ),
    "gallery": ({"gallery"},),
    "track": ({"track", "trackid"},),
    "fps": ({"fps", "framerate"},),
    "pixel aspect": ({"pixelaspect", "pixelaspectratio"},),
    "rotation": ({"rotation"},),
    "consent": ({"consent", "consentreference", "consentref"},),
    "expires": (
        {"expires", "expiry", "expiretime", "expirydate", "expiresat", "expireson", "expiration"}
        | {"expirationdate", "validuntil"},
    ),
}
_MISSING_VALUES = frozenset({"", "-", "n/a", "na", "null", "none", "nan"})
_SPREADSHEET_ARTIFACT_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d+|#(N/A|[A-Z/0]+[!?])|##+")


def read_csv_items(
    file: Path, defaults: EnrollmentItem, encoding: str | None = None
) -> Iterator[EnrollmentItem]:
    """Yield an item for each row, with a `fault` if it is invalid. Paths are relative to `file`.

    Raises:
        InvalidRequestError: The file's encoding, header or quoting is invalid.
    """
    rows = read_csv_rows(
        file, encoding, lambda cells: all(_match_headers(cells, c) for c in ("subject", "path"))
    )
    if rows is None:
        raise InvalidRequestError(
            f"{file} has no header that names a subject column and a path column. "
            "Start it with the line: subject,path"
        )
    (_, header), *body = rows
    columns = {i: name for name in _HEADER_NAMES for i in _find_unique_column(file, header, name)}
    expiry_indices = _match_headers(header, "expires")
    day_first = infer_day_first(
        cell for _, row in body for i, cell in enumerate(row) if i in expiry_indices
    )
    for line, cells in body:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if is_comment or cells == header:
            continue
        values = {name: cells[index] for index, name in columns.items() if index < len(cells)}
        item = replace(
            defaults,
            subject_id=values.get("subject", "").replace("\N{NO-BREAK SPACE}", " "),
            path=_resolve_path(values.get("path", ""), file.parent),
            line=line,
        )
        try:
            metadata = _extract_metadata(header, cells, columns)
            yield _apply_row_values(item, values, metadata, day_first)
        except InvalidRequestError as error:
            yield replace(item, fault=error)


def _match_headers(header: list[str], name: str) -> list[int]:
    """Return the indices of the headers that match column `name` in the best matching group."""
    keys = [re.sub(r"\([^)]*\)?|[\W_]", "", label.casefold()) for label in header]
    matches = ([i for i, key in enumerate(keys) if key in group] for group in _HEADER_NAMES[name])
    return next(filter(None, matches), [])


def _find_unique_column(file: Path, header: list[str], name: str) -> list[int]:
    indices = _match_headers(header, name)
    if len(indices) > 1:
        raise InvalidRequestError(
            f"{file}: both {header[indices[0]]!r} and {header[indices[1]]!r} could be the {name} "
            f"column. Name only one of them {name!r}."
        )
    return indices


def _extract_metadata(
    header: list[str], cells: list[str], columns: dict[int, str]
) -> dict[str, str]:
    """Return the row's non-empty cells in unrecognized columns, keyed by header."""
    if any(cells[len(header) :]):
        raise InvalidRequestError(
            "The row has more cells than the header. Put quotes around a value with a comma."
        )
    pairs = enumerate(zip_longest(header, cells, fillvalue=""))
    return {
        " ".join(label.split()): cell
        for index, (label, cell) in pairs
        if label and cell and index not in columns
    }


def _apply_row_values(
    item: EnrollmentItem, values: dict[str, str], metadata: dict[str, str], day_first: bool | None
) -> EnrollmentItem:
    for name in ("subject", "path"):
        if not values.get(name):
            raise InvalidRequestError(f"The row has no {name}. Fill it in on every row.")
    for name in ("subject", "gallery", "consent"):
        if _SPREADSHEET_ARTIFACT_PATTERN.fullmatch(values.get(name, "")):
            raise InvalidRequestError(
                f"The {name} {values[name]!r} was corrupted by a spreadsheet's formatting. "
                "Format the column as text, and type it again."
            )
    present = {name for name, value in values.items() if value.casefold() not in _MISSING_VALUES}
    parsers: list[tuple[str, str, Callable[[str], Any]]] = [
        ("track", "track_id", partial(_parse_integer, name="track")),
        ("rotation", "rotation", partial(_parse_integer, name="rotation")),
        ("pixel aspect", "pixel_aspect_ratio", _parse_pixel_aspect),
        ("fps", "fps", partial(_parse_number, name="fps")),
        ("consent", "consent_reference", str),
        ("expires", "expire_time", partial(parse_time, day_first=day_first)),
    ]
    return replace(
        item,
        gallery=values.get("gallery") or item.gallery,
        metadata=item.metadata | metadata,
        **{field: parse(values[name]) for name, field, parse in parsers if name in present},
    )


def _parse_pixel_aspect(text: str) -> float:
    try:
        return parse_ratio(text)
    except typer.BadParameter as error:
        raise InvalidRequestError(f"The pixel aspect {error.message}") from None


def _parse_integer(text: str, name: str) -> int:
    if not (number := _parse_number(text, name)).is_integer():
        raise InvalidRequestError(f"The {name} {text!r} is not an integer.")
    return int(number)


def _parse_number(text: str, name: str) -> float:
    """Parse a number. No valid value needs a thousands separator, so a comma is a decimal mark."""
    if not re.fullmatch(r"[+-]?\d{1,4}([.,]\d*)?([eE]\+?0?[0-3])?", text):
        raise InvalidRequestError(
            f"The {name} {text!r} is not a number. Correct it or leave it blank."
        )
    return float(text.replace(",", "."))


def _resolve_path(text: str, directory: Path) -> str:
    """Resolve a path against `directory`, allowing backslashes and either Unicode normal form."""
    if not text or "://" in text:
        return text
    posix_text = text.replace("\\", "/")
    candidates = text, posix_text, *(unicodedata.normalize(f, posix_text) for f in ("NFC", "NFD"))
    paths = [directory / os.path.expanduser(candidate) for candidate in candidates]  # noqa: PTH111
    return str(next(filter(os.path.exists, paths), paths[1]))
