"""Parsing of dates and durations. An ambiguous date is rejected."""

import re
import warnings
from collections.abc import Iterable
from datetime import datetime, timedelta

from dateutil import parser

from gaitway import InvalidRequestError

_DURATION_PATTERN = re.compile(r"(\d{1,5}) ?(?:(h)(?:ours?)?|d(?:ays?)?)", re.IGNORECASE)
_YEAR_FIRST_PATTERN = re.compile(r"\d{4}")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d{4}")
_YEAR_PATTERN = re.compile(r"(?<!\d)\d{4}")
# A missing field is taken from the default, so an incomplete date parses differently with each.
_DEFAULT_DATES = datetime(2000, 1, 1), datetime(2004, 3, 3)


def infer_day_first(dates: Iterable[str]) -> bool | None:
    """Infer whether `dates` are day-first from those like 31/12/2031. None if undetermined."""
    pairs = [(int(m[1]), int(m[2])) for m in map(_NUMERIC_DATE_PATTERN.match, dates) if m]
    orders = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
    return orders.pop() if len(orders) == 1 else None


def parse_time(text: str, day_first: bool | None = None) -> datetime | timedelta:
    """Parse a datetime, which is local unless it has an offset, or a duration such as 90d."""
    text = text.strip()
    if duration := _DURATION_PATTERN.fullmatch(text):
        return timedelta(hours=int(duration[1]) * (1 if duration[2] else 24))
    day_first = False if _YEAR_FIRST_PATTERN.match(text) else day_first
    orders = (False, True) if day_first is None else (day_first,)
    try:
        with warnings.catch_warnings(action="error"):  # An unknown time zone only warns.
            parsed_times = {
                parser.parse(text, default=default, dayfirst=order).astimezone()
                for default in _DEFAULT_DATES
                for order in orders
            }
    except ValueError, OverflowError, Warning:
        parsed_times = set()
    if len(parsed_times) == 1 and _YEAR_PATTERN.search(text):
        return parsed_times.pop()
    problem = "is an incomplete or ambiguous date" if parsed_times else "is not a date"
    raise InvalidRequestError(
        f"{text!r} {problem}. Write YYYY-MM-DD, with an optional time, or a duration such as 90d."
    )
