"""Keyset pagination: a page costs the same at any offset, and concurrent changes skip no row."""

import logging
import re
from collections.abc import Callable
from typing import Any

from sqlalchemy import Column, RowMapping, Select, Text

from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import InvalidValueError, StoreCorruptError
from gaitway_server.store.records import Page

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

_log = logging.getLogger(__name__)


def fetch_page[Item](
    transaction: Transaction,
    query: Select[Any],
    order_column: Column[Any],
    convert_row: Callable[[RowMapping], Item],
    page_size: int,
    page_token: str,
    descending: bool = False,
) -> Page[Item]:
    """Return the page of `query` that follows `page_token`.

    A `page_size` of 0 is `DEFAULT_PAGE_SIZE`, and a larger one is capped at `MAX_PAGE_SIZE`.
    Corrupt rows are logged and omitted, so a page can be short.
    """
    if page_size < 0:
        raise InvalidValueError(f"page_size is {page_size}; it must be from 1 to {MAX_PAGE_SIZE}.")
    size = min(page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    if page_token:
        last_key = _parse_token(page_token, order_column)
        query = query.where(order_column < last_key if descending else order_column > last_key)
    rows = transaction.fetch_all(
        query.order_by(order_column.desc() if descending else order_column).limit(size + 1)
    )
    next_token = str(rows[size - 1][order_column]) if len(rows) > size else ""
    items = []
    for row in rows[:size]:
        try:
            items.append(convert_row(row))
        except StoreCorruptError as error:
            _log.error("Skipping a row of a listing: %s", error)
    return Page(items, next_token)


def _parse_token(token: str, order_column: Column[Any]) -> int | str:
    is_text = isinstance(order_column.type, Text)
    if not re.fullmatch("[0-9a-f]{32}" if is_text else "[0-9]{1,18}", token):
        raise InvalidValueError(f"The page token {token[:64]!r} is not from this listing. Omit it.")
    return token if is_text else int(token)
