"""What keeps web pages and other machines out of a service that has no keys."""

import re
from ipaddress import ip_address

from starlette.requests import Request

from fairhead_api.problems import ProblemError

_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::(?P<port>\d+))?")
_HINT = "Call it as localhost, or give it a key with `fairhead keys create`."


def find_foreign(request: Request) -> ProblemError | None:
    """A page can send its own name here through DNS, and can post here from anywhere."""
    host, port = _split(request.headers.get("host", ""))
    # Behind a proxy on this machine, the client is the one that X-Forwarded-For names.
    if not (_is_loopback(host) and request.client and _is_loopback(request.client.host)):
        detail = "With no API keys, this service answers only its own machine."
        return ProblemError(403, "foreign_host", detail, hint=_HINT)
    if (origin := request.headers.get("origin")) is not None:
        origin_host, origin_port = _split(origin.removeprefix("http://"))
        if not _is_loopback(origin_host) or origin_port != port:
            detail = "With no API keys, this service answers only its own pages."
            return ProblemError(403, "foreign_origin", detail, hint=_HINT)
    return None


def _split(authority: str) -> tuple[str, str | None]:
    parts = _AUTHORITY.fullmatch(authority)
    return (parts["ipv6"] or parts["name"], parts["port"]) if parts else ("", None)


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
