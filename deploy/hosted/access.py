"""Protects what is sent to a hosted model: when a proxy is allowed, and which values are secret."""

import base64
import ipaddress
import json
import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

KEY_VARIABLE = "OPENAI_API_KEY"
URL_VARIABLE = "OPENAI_BASE_URL"
ACCOUNT_VARIABLES = (KEY_VARIABLE, "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
"""The environment variables that identify an account. The `openai` package reads them by itself."""
HEADERS_VARIABLE = "OPENAI_CUSTOM_HEADERS"
"""The environment variable from which the `openai` package reads extra headers, one per line."""
MIN_SECRET_LENGTH = 8
"""A shorter value, such as the key `none`, is not hidden, because it may be an ordinary word."""
MAX_EXCERPT_LENGTH = 300
"""The most characters of a server's or a model's text that a message quotes."""


def may_use_proxy(address: str) -> bool:
    """Return whether the URL is HTTPS to another machine. A proxy can read a plain HTTP request."""
    url = urlsplit(address)
    return url.scheme == "https" and not _is_this_machine(url.hostname or "")


def split_login(address: str) -> tuple[str, tuple[str, str] | None]:
    """Return the URL without its `user:password@`, and (user, password) or None."""
    url = urlsplit(address)
    login = unquote(url.username or ""), unquote(url.password or "")
    without_login = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return without_login, login if any(login) else None


def known_secrets() -> set[str]:
    """Return each secret in the environment, both as it is and as JSON and Python escape it."""
    values = [os.environ.get(name, "").strip() for name in ACCOUNT_VARIABLES]
    for line in os.environ.get(HEADERS_VARIABLE, "").splitlines():
        header_value = line.partition(":")[2].strip()
        values += [header_value, *header_value.split()]
    secrets = {value for value in values if len(value) >= MIN_SECRET_LENGTH} | _secrets_in_url()
    spellings = set()
    for secret in secrets - {""}:
        spellings |= {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    return spellings


def redact_secrets(text: str, min_length: int = 0) -> str:
    """Replace every secret in the text with `[key]`. A server may repeat what it was sent.

    Args:
        min_length: Shorter secrets stay, because they may be part of a valid answer by chance.
    """
    # Longest first, because one secret may contain another.
    for secret in sorted(known_secrets(), key=len, reverse=True):
        if len(secret) < min_length:
            break
        pattern = re.escape(secret)
        if len(secret) < MIN_SECRET_LENGTH:  # A short password is hidden only as a whole word.
            pattern = rf"(?<!\w){pattern}(?!\w)"
        text = re.sub(pattern, "[key]", text)
    return text


def safe_excerpt(text: str) -> str:
    """Return the start of a server's or a model's text, with no secrets or control characters."""
    words = " ".join(redact_secrets(text).split())
    return "".join(filter(str.isprintable, words))[:MAX_EXCERPT_LENGTH]


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _secrets_in_url() -> set[str]:
    """Return the secrets in the query and the login of the server's URL."""
    address = os.environ.get(URL_VARIABLE, "").strip()
    try:
        url = urlsplit(address)
    except ValueError:  # Such a URL is refused before anything is sent.
        return set()
    secrets = {value for _, value in parse_qsl(url.query) if len(value) >= MIN_SECRET_LENGTH}
    _, login = split_login(address)
    if login:
        credentials = ":".join(login)
        basic_auth = base64.b64encode(os.fsencode(credentials)).decode()
        # A password is secret however short it is. A user name with no password is a token.
        password = url.password or url.username or ""
        secrets |= {credentials, basic_auth, password, unquote(password)}
    return secrets
