"""One rule, for Hugging Face and for plain hosts, on when a failed request is made again."""

import re
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from rest_repro._progress import log

T = TypeVar("T")

ATTEMPTS = 5
LONGEST_PAUSE_S = 600  # Hugging Face counts requests in windows of five minutes
BUSY = {408, 429, 500, 502, 503, 504}
# By name, because huggingface_hub's HTTP library differs between its versions.
_CUT = {"ReadError", "WriteError", "ReadTimeout", "RemoteProtocolError"}
_UNTRUSTED = "; behind a proxy with its own certificate, name that in SSL_CERT_FILE"


def retried(source: str, request: Callable[[], T]) -> T:
    """The result of `request`, or its last error. Pauses double, unless the host names one."""
    from tenacity import Retrying, wait_exponential

    def stop(state: Any) -> bool:
        return state.attempt_number >= _attempts(state.outcome.exception())

    def pause(state: Any) -> float:
        return max(_asked_pause(state.outcome.exception()), wait_exponential(0.5)(state))

    def announce(state: Any) -> None:
        cause = first_line(state.outcome.exception())
        log.warning("%s: %s. Trying again in %g s.", source, cause, state.upcoming_sleep)

    return Retrying(stop=stop, wait=pause, before_sleep=announce, reraise=True)(request)


def first_line(error: BaseException) -> str:
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return line + _UNTRUSTED if "CERTIFICATE_VERIFY_FAILED" in line else line


def _attempts(error: Any) -> int:
    if hasattr(error, "response"):
        passes = error.response.status_code in BUSY and _asked_pause(error) <= LONGEST_PAUSE_S
        return ATTEMPTS if passes else 1
    if type(error).__name__ in _CUT:
        return ATTEMPTS
    # A host that refuses may be restarting, but more likely it is down. Having no network is not waited for.
    return 3 if "refused" in str(error) else 1


def _asked_pause(error: Any) -> int:
    """The seconds that the answer's `Retry-After` or `RateLimit` header asks for, or 0."""
    if not hasattr(error, "response"):
        return 0
    after = error.response.headers.get("Retry-After", "")
    if after.isdecimal():
        return int(after)
    if date := parsedate_tz(after):
        return mktime_tz(date) - int(time.time())
    used_up = re.search(r"\br=0; *t=(\d+)", error.response.headers.get("RateLimit", ""))
    return int(used_up[1]) if used_up else 0
