"""Ids as the values that they stand for, however an exporter spelt them."""

import contextlib
import datetime
import re
from collections.abc import Hashable
from decimal import Decimal
from uuid import UUID

NUMBER = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{1,40})?")
# Shorter ids may be codes in which the letter case counts, and only happen to have no later letter.
DIGEST = re.compile(r"[0-9a-fA-F]{16,}")
DATE_START = re.compile(r"\d{4}-\d\d-\d\d")


def typed_key(key: Hashable) -> Hashable:
    """Returns a key from `as_keys` as a number, a UUID, a digest or a time in UTC, if it spells
    one. So 007 equals 7, and a UUID equals itself in capitals or without its hyphens."""
    if not isinstance(key, str):
        return key
    if NUMBER.fullmatch(key):
        return Decimal(key)  # It equals an integer of the same value, and hashes alike.
    with contextlib.suppress(ValueError):
        return UUID(key)
    if DIGEST.fullmatch(key):
        return key.lower()
    if DATE_START.match(key):
        with contextlib.suppress(ValueError, OverflowError):
            time = datetime.datetime.fromisoformat(key.removesuffix(" UTC"))
            return time.replace(tzinfo=time.tzinfo or datetime.UTC).astimezone(datetime.UTC)
    return key
