"""HTTP requests to the service. Errors become exceptions, and transient ones are retried."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
from httpx_sse import EventSource
from pydantic import ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from fairhead_client.errors import FairheadError
from fairhead_client.results import Event, Page, Problem, Result
from fairhead_client.transfers import replacing

T = TypeVar("T")
R = TypeVar("R", bound=Result)

_CONNECT_SECONDS = 10
_FIRST_CONTACT_SECONDS = 2
_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
_CONNECTION_ERRORS = (
    httpx.NetworkError,
    httpx.TimeoutException,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
)
_BACK_OFF = wait_random_exponential(multiplier=0.2, min=0.05, max=5)


class TransientError(FairheadError):
    """An error that may go away if the request is repeated."""

    retry_after = 0.0


class Connection:
    def __init__(self, url: str, api_key: str, timeout: float, retry_seconds: float) -> None:
        address = _parse_url(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._timeout = timeout
        self._retry_seconds = retry_seconds
        self._has_answered = False
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {header_value(api_key, 'api_key')}"}
            if api_key
            else {},
            # A proxy named in the environment could not reach a service on this machine.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def call(
        self, shape: type[R], method: str, path: str, *, deadline: float = math.inf, **request: Any
    ) -> R:
        """Sends a request, with retries, and parses the response as `shape`."""

        def attempt() -> R:
            with self.open(method, path, deadline=deadline, **request) as response:
                return self.parse(shape, response.read())

        return self.with_retries(attempt, deadline)

    def pages(self, shape: type[Page[R]], path: str, **query: Any) -> Iterator[R]:
        while True:
            page = self.call(shape, "GET", path, params=query)
            yield from page.data
            if not page.has_more:
                return
            query["after"] = page.data[-1].as_dict()["id"]

    def event_stream(self, path: str, after: int) -> Iterator[Event]:
        """Yields the events of one stream, until it ends or the connection breaks."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        stack = ExitStack()
        response = self.with_retries(
            lambda: stack.enter_context(self.open("GET", path, headers=headers))
        )
        with suppress(TransientError), stack:
            for message in EventSource(response).iter_sse():
                # A keep-alive comes as a message with no data.
                if message.data:
                    yield self.parse(Event, message.data)

    def download(self, path: str, target: Path, **query: str) -> Path:
        def attempt() -> None:
            with self.open("GET", path, params=query) as response, replacing(target) as file:
                file.writelines(response.iter_bytes())

        self.with_retries(attempt)
        return target

    def delete(self, path: str) -> None:
        """A 404 counts as success if an earlier attempt, whose answer was lost, may have worked."""
        answer_was_lost = False

        def attempt() -> None:
            nonlocal answer_was_lost
            try:
                with self.open("DELETE", path):
                    return
            except FairheadError as error:
                if error.status == 404 and answer_was_lost:
                    return
                answer_was_lost |= error.status in (None, 502, 504)
                raise

        self.with_retries(attempt)

    def with_retries(self, attempt: Callable[[], T], deadline: float = math.inf) -> T:
        """Retries transient errors for `retry_seconds` after the first one, or until `deadline`."""
        failing_since = math.inf

        def should_stop(state: RetryCallState) -> bool:
            nonlocal failing_since
            failing_since = min(failing_since, time.monotonic())
            allowed = self._retry_seconds
            if not self._has_answered and isinstance(_fault(state).__cause__, httpx.ConnectError):
                # A service that has never answered more likely has another address.
                allowed = min(allowed, _FIRST_CONTACT_SECONDS)
            next_try = time.monotonic() + state.upcoming_sleep
            return next_try > min(failing_since + allowed, deadline)

        return Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=lambda state: _fault(state).retry_after + _BACK_OFF(state),
            stop=should_stop,
            reraise=True,
        )(attempt)

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        deadline: float = math.inf,
        params: Mapping[str, Any] | None = None,
        **request: Any,
    ) -> Iterator[httpx.Response]:
        """Makes one attempt, and yields a successful response whose body has not been read."""
        seconds = max(min(self._timeout, deadline - time.monotonic()), 0.001)
        prepared = self._http.build_request(
            method,
            path,
            params={name: value for name, value in (params or {}).items() if value is not None},
            timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            **request,
        )
        try:
            with closing(self._http.send(prepared, stream=True)) as response:
                self._has_answered = True
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except _CONNECTION_ERRORS as error:
            detail = f"No answer from {self.url}: {str(error).rstrip('.')}."
            hint = "Check the address, and that the service is running."
            raise TransientError("unreachable", detail, hint=hint) from error
        except httpx.HTTPError as error:
            raise self._unexpected(f"an answer that cannot be read: {error}") from error

    def parse(self, shape: type[R], body: bytes | str) -> R:
        try:
            return shape.model_validate_json(body)
        except ValidationError as error:
            raise self._unexpected(f"something other than a {shape.__name__}") from error

    def _refusal(self, response: httpx.Response) -> FairheadError:
        status, retry_after = response.status_code, response.headers.get("retry-after", "")
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            # The error page came from a proxy, not from Fairhead.
            target = f", to {response.headers['location']}" if response.is_redirect else ""
            stated = self._unexpected(f"{status} {response.reason_phrase}{target}")
            problem = Problem(code=stated.code, detail=stated.detail, hint=stated.hint)
        fields = problem.code, problem.detail, problem.field, problem.hint, status, problem.errors
        if status not in _TRANSIENT_STATUSES and not retry_after:
            return FairheadError(*fields)
        error = TransientError(*fields)
        error.retry_after = float(retry_after) if retry_after.isdecimal() else 0
        return error

    def _unexpected(self, what: str) -> FairheadError:
        hint = "Check that this is the address of a running Fairhead service."
        return FairheadError("unexpected_answer", f"{self.url} answered with {what}.", hint=hint)


def header_value(text: str, field: str) -> str:
    """Checks a header's value. The message leaves it out, as it may be a secret."""
    if not re.fullmatch(r"[!-~]+", text):
        detail = f"The {field} must be printable ASCII, with no spaces."
        raise FairheadError("invalid_value", detail, field, "Check how it was copied.")
    return text


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    hint = "Write it like http://127.0.0.1:8000."
    raise FairheadError("invalid_value", "The service's address is not a URL.", "url", hint)


def _fault(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error
