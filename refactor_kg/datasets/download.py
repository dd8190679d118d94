"""Fetching one file, whole."""

import time
import urllib.request
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError

_TIMEOUT_SECONDS, _RETRIES, _LONGEST_WAIT_SECONDS = 60, 4, 120


def download(url: str, has_checksum: bool) -> bytes:
    """Without a checksum, only the server's word on the length shows that all has arrived."""
    with _opened(url) as response:
        is_chunked = response.headers.get("Transfer-Encoding", "").lower() == "chunked"
        has_length = response.headers.get("Content-Length", "").strip().isdecimal()
        if not (has_checksum or has_length or is_chunked):
            raise ValueError("the server doesn't say where the file ends, so it may be cut off")
        content = response.read()  # Unlike read(size), this notices a body that ends early.
    if content.lstrip()[:1] in (b"", b"<"):
        raise ValueError("what arrived is empty or a web page")
    return content


def _opened(url: str) -> Any:
    for attempt in range(_RETRIES):
        try:
            return urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
        except HTTPError as error:
            error.close()
            if error.code != HTTPStatus.TOO_MANY_REQUESTS:
                raise
            _wait(_seconds_asked(error.headers.get("Retry-After", ""), otherwise=2 * 2**attempt))
    return urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)


def _seconds_asked(retry_after: str, otherwise: float) -> float:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0, mktime_tz(date) - time.time() if date else float(int(retry_after)))
    return otherwise


def _wait(seconds: float) -> None:
    if seconds > _LONGEST_WAIT_SECONDS:
        raise ValueError(f"the server is busy, and asks to wait {seconds / 60:,.0f} minutes")
    time.sleep(seconds)
