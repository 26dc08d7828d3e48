"""Admits or refuses each request, before it is routed and before its body is read.

Every path needs a project's key unless it is named here.
"""

import math
import re
import secrets
import time
from functools import cache
from ipaddress import ip_address
from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from fairhead_api.auth.authenticator import Authenticator, unauthorized
from fairhead_api.http.bodies import PREDICT_PATH
from fairhead_api.http.problems import as_problem
from fairhead_store.errors import DATABASE_OUTAGES, RefusalError
from fairhead_store.settings import Settings

_READINESS, _METRICS = "/readyz", "/metrics"
SIGN_IN, COOKIE, CONSOLE_FILES = "/v1/sign-in", "fairhead_sign_in", "/console/"

_OPEN_PATHS = ("/", "/healthz", _READINESS, "/docs", "/openapi.json")
_READING = ("GET", "HEAD")
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::(?P<port>\d+))?")
_HINT = "Call it as localhost, or give it a key with `fairhead keys create`."


class AuthMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._limits_of = cache(settings.limits_of)
        self._rate_limit = RateLimit()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            try:
                await self._admit(Request(scope))
            except (RefusalError, *DATABASE_OUTAGES) as error:
                app = as_problem(error)
        await app(scope, receive, send)

    async def _admit(self, request: Request) -> None:
        authenticator: Authenticator = request.state.authenticator
        path = request.scope["path"]
        refusal = None if authenticator.needs_keys else check_local_request(request)
        if refusal and await authenticator.is_keyless():
            raise refusal
        if path == _METRICS:
            await self._admit_monitor(authenticator, _secret(request))
        elif path not in _OPEN_PATHS and not path.startswith(CONSOLE_FILES):
            await self._admit_project(authenticator, request)
        if path in (_READINESS, _METRICS):
            # Detects a frozen database, as looking up a key does for other routes.
            await authenticator.has_keys()

    async def _admit_project(self, authenticator: Authenticator, request: Request) -> None:
        secret = _secret(request)
        # Browsers share cookies between ports, so this one may be another service's.
        if secret is None and COOKIE in request.cookies and not await authenticator.is_keyless():
            secret = _cookie(request)
        caller = request.state.caller = await authenticator.identify(secret)
        # A browser's tabs share the cookie, so the console says which project it is showing.
        if request.headers.get("x-fairhead-project", caller.project) != caller.project:
            detail = "The browser is now signed in to another project."
            raise RefusalError(409, "project_changed", detail, hint="Nothing was changed.")
        limits = request.state.limits = self._limits_of(caller.project)
        self._rate_limit.count(caller.project, limits.max_requests_per_minute)
        if caller.read_only and _changes_records(request):
            hint = "Use a read-write key."
            raise RefusalError(403, "read_only_key", "This API key may only read.", hint=hint)

    async def _admit_monitor(self, authenticator: Authenticator, secret: str | None) -> None:
        """The figures cover all projects, so no project's key shows them."""
        if token := self._settings.metrics_token:
            admitted = secrets.compare_digest(token.encode(), (secret or "").encode())
        else:
            admitted = await authenticator.is_keyless()
        if not admitted:
            hint = "Set FAIRHEAD_METRICS_TOKEN, and send it as 'Authorization: Bearer TOKEN'."
            raise unauthorized("metrics_token_needed", "The metrics are the operator's.", hint)


class RateLimit:
    """A token bucket for each project, in this process's memory. It holds a minute's requests."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def count(self, project: str, per_minute: int) -> None:
        moment = time.monotonic()
        tokens, counted_at = self._buckets.get(project, (per_minute, moment))
        tokens = min(per_minute, tokens + (moment - counted_at) * per_minute / 60)
        if tokens < 1:
            raise RefusalError(
                429,
                "too_many_requests",
                f"The project is over its limit of {per_minute:,} requests a minute.",
                hint="Use ?wait= in place of polling, or raise FAIRHEAD_MAX_REQUESTS_PER_MINUTE.",
                headers={"Retry-After": str(math.ceil((1 - tokens) * 60 / per_minute))},
            )
        self._buckets[project] = (tokens - 1, moment)


def _changes_records(request: Request) -> bool:
    path = request.scope["path"]
    return not (request.method in _READING or path == SIGN_IN or PREDICT_PATH.fullmatch(path))


def _secret(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _cookie(request: Request) -> str:
    """Guards against CSRF: another site can make a browser send the cookie, but not the header."""
    if request.method not in _READING and request.headers.get("x-requested-with") != "fairhead":
        hint = "Use the console, or send 'Authorization: Bearer KEY'."
        raise RefusalError(403, "cross_site_request", "The cookie alone cannot do this.", hint=hint)
    return request.cookies[COOKIE]


def describe_security(document: dict[str, Any]) -> None:
    """Adds the security schemes that `AuthMiddleware` enforces to an OpenAPI document."""
    bearer = {"type": "http", "scheme": "bearer"}
    document["components"]["securitySchemes"] = {
        "key": bearer | {"description": "From `fairhead keys create`. None before the first."},
        "metrics_token": bearer | {"description": "FAIRHEAD_METRICS_TOKEN"},
    }
    for path, operations in document["paths"].items():
        scheme = "metrics_token" if path == _METRICS else "key"
        for operation in operations.values():
            operation["security"] = [] if path in _OPEN_PATHS else [{scheme: []}]


def check_local_request(request: Request) -> RefusalError | None:
    """Protects a service without keys from DNS rebinding and cross-site requests."""
    host, port = _split(request.headers.get("host", ""))
    # Behind a proxy on this machine, the client is the one that X-Forwarded-For names.
    if not (_is_loopback(host) and request.client and _is_loopback(request.client.host)):
        detail = "With no API keys, this service answers only its own machine."
        return RefusalError(403, "foreign_host", detail, hint=_HINT)
    if (origin := request.headers.get("origin")) is not None:
        origin_host, origin_port = _split(origin.removeprefix("http://"))
        if not _is_loopback(origin_host) or origin_port != port:
            detail = "With no API keys, this service answers only its own pages."
            return RefusalError(403, "foreign_origin", detail, hint=_HINT)
    return None


def _split(authority: str) -> tuple[str, str | None]:
    parts = _AUTHORITY.fullmatch(authority)
    return (parts["ipv6"] or parts["name"], parts["port"]) if parts else ("", None)


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
