"""Ids sort by age, so that a page's cursor still works after its record is deleted."""

import re
import secrets
import time

ID_PATTERN = r"^[a-z]{2,3}_[0-9a-f]{26}$"


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def is_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None
