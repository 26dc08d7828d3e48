"""Checks a webhook's URL and IP addresses against the hosts that the operator allows."""

import socket
from collections.abc import Callable, Sequence
from ipaddress import IPv6Address, ip_address

import httpx

from fairhead.common.errors import InputError

Resolver = Callable[[str], Sequence[str]]

_USUAL_PORTS = {"http": 80, "https": 443}


def allowed_url(text: str, hosts: Sequence[str]) -> httpx.URL:
    try:
        url = httpx.URL(text)
        is_valid = url.scheme in _USUAL_PORTS and url.host and 0 < _port(url) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        is_valid = False
    if not is_valid or url.userinfo:
        hint = "Write it like https://ci.example.com/hooks, with no user name or password."
        raise InputError("invalid_value", "This is not a webhook URL.", field="webhook", hint=hint)
    if not any(_matches(url, pattern) for pattern in hosts):
        raise InputError(
            "webhook_not_allowed",
            "The service may not call this host and port.",
            field="webhook",
            hint="Ask its operator to add them to FAIRHEAD_WEBHOOK_HOSTS.",
        )
    return url


def allowed_addresses(url: httpx.URL, hosts: Sequence[str], resolve: Resolver) -> list[str]:
    """Whoever owns a name under a wildcard chooses its address, so that one must be public."""
    is_named = any(_matches(url, pattern) for pattern in hosts if not pattern.startswith("*."))
    return [text for text in resolve(url.raw_host.decode()) if _is_allowed(text, is_named)]


def resolve_host(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def _is_allowed(text: str, is_named: bool) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    # Clouds hand out credentials at link-local addresses.
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        return False
    return is_named or (address.is_global and not address.is_reserved)


def _matches(url: httpx.URL, pattern: str) -> bool:
    host = url.raw_host.decode().lower()
    host = f"[{host}]" if ":" in host else host
    endings = [":*", f":{_port(url)}", *([""] if _port(url) == _USUAL_PORTS[url.scheme] else [])]
    if pattern.startswith("*."):
        return any(f"{host}{ending}".endswith(pattern[1:]) for ending in endings)
    return any(f"{host}{ending}" == pattern for ending in endings)


def _port(url: httpx.URL) -> int:
    return _USUAL_PORTS[url.scheme] if url.port is None else url.port
