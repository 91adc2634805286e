"""One spelling for each field of an alarm, whichever program wrote it. A bad value raises ValueError."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta

MAX_ID = 2**63 - 1

Id = Annotated[int, Meta(ge=0, le=MAX_ID)]
Port = Annotated[int, Meta(ge=0, le=65535)]

# In any other protocol, what a log calls a port is a zero, or ICMP's type and code.
WITH_PORTS = frozenset({"TCP", "UDP", "SCTP", ""})

_PROTOCOLS = {
    "1": "ICMP",
    "2": "IGMP",
    "6": "TCP",
    "17": "UDP",
    "47": "GRE",
    "50": "ESP",
    "58": "IPV6-ICMP",
    "132": "SCTP",
    "ICMP6": "IPV6-ICMP",
    "ICMPV6": "IPV6-ICMP",
    "UNKNOWN_TRANSPORT": "",
}


def address(text: str) -> str:
    """IPv6 compressed and in lower case. IPv4 has one spelling already, and a host name stays a name."""
    return _ipv6(text) if ":" in text else text


@lru_cache(maxsize=1 << 14)
def _ipv6(text: str) -> str:
    try:
        parsed = ip_address(text.strip("[]"))
    except ValueError:
        return text
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)


@lru_cache(maxsize=256)
def protocol(text: str) -> str:
    name = text.upper().removeprefix("PROTO:").lstrip("0")
    return _PROTOCOLS.get(name, name)


def whole(text: str, what: str, most: int = MAX_ID) -> int | None:
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 20 and int(text) <= most):
        raise ValueError(f"{text[:40]!r} is not a {what}")
    return int(text)


def port(text: str, proto: str) -> int | None:
    return whole(text, "port", 65535) if proto in WITH_PORTS else None


def endpoint(text: str, proto: str, *, always_port: bool = False) -> tuple[str, int | None]:
    """The address and port of `address[:port]`.

    An IPv6 address comes without brackets, so only the protocol, or a program that always
    writes a port, says whether its last group is one.
    """
    host, colon, last = text.rpartition(":")
    if colon and ":" not in host:
        return host, port(last, proto)
    if colon and (always_port or proto in WITH_PORTS or host.endswith("]")):
        with suppress(ValueError):
            ip_address(host.strip("[]"))
            return address(host), port(last, proto)
    return address(text), None
