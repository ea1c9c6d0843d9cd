"""The way to the server, and the secrets that go with a request."""

import base64
import ipaddress
import json
import os
from urllib.parse import parse_qsl, unquote, urlsplit

KEY, ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"
ACCOUNT = (KEY, "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
HEADERS = "OPENAI_CUSTOM_HEADERS"
"""The client reads it, and those of `ACCOUNT`, by itself."""
SHORTEST_SECRET = 8
"""To hide a shorter value, such as the key `none`, would only garble the text."""


def may_use_proxy(address: str) -> bool:
    """Only for HTTPS to another machine, as a proxy can read all of a plain HTTP request."""
    url = urlsplit(address)
    return url.scheme == "https" and not _is_this_machine(url.hostname or "")


def split_login(address: str) -> tuple[str, tuple[str, str] | None]:
    """The address without its `user:password@`, and those two if it has them."""
    url = urlsplit(address)
    login = unquote(url.username or ""), unquote(url.password or "")
    bare = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return bare, login if any(login) else None


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def secrets() -> set[str]:
    """Each as it is, and as JSON and Python write it between quotes."""
    values = [os.environ.get(name, "").strip() for name in ACCOUNT]
    for line in os.environ.get(HEADERS, "").splitlines():
        header = line.partition(":")[2].strip()
        values += [header, *header.split()]
    found = {value for value in values if len(value) >= SHORTEST_SECRET} | _in_address()
    return {form for s in found if s for form in (s, json.dumps(s)[1:-1], repr(s)[1:-1])}


def _in_address() -> set[str]:
    """A password is a secret however short it is. A user's name with no password is a token."""
    try:
        url = urlsplit(address := os.environ.get(ADDRESS, "").strip())
    except ValueError:  # it is refused before anything is sent
        return set()
    found = {value for _, value in parse_qsl(url.query) if len(value) >= SHORTEST_SECRET}
    if login := split_login(address)[1]:
        pair, written = ":".join(login), url.password or url.username or ""
        found |= {pair, base64.b64encode(os.fsencode(pair)).decode(), written, unquote(written)}
    return found
