"""A client of the Chat Completions API, which sends single requests and never retries."""

import base64
import io
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import openai
from PIL import Image
from pydantic import HttpUrl, ValidationError

from showharness.deploy.hosted.access import (
    KEY_VARIABLE,
    URL_VARIABLE,
    may_use_proxy,
    safe_excerpt,
    split_login,
)
from showharness.deploy.hosted.completion import ChatCompletion
from showharness.errors import ShowHarnessError
from showharness.types import Picture

MAX_PICTURE_SIDE = 768
"""A picture is scaled down until neither side is longer than this, in pixels."""
JPEG_QUALITY = 90
"""The quality of the pictures that are sent, on Pillow's scale from 0 to 100."""
RETRY_STATUSES = (408, 409, 429)  # Request Timeout, Conflict, Too Many Requests
"""The HTTP statuses below 500 that allow a retry. Every status from 500 up also allows one."""


@dataclass(frozen=True)
class Dialect:
    """A form of request. Servers differ in the forms that they accept."""

    sends_schema: bool
    """Whether to ask for structured output, with `response_format`."""
    token_limit_field: str


DIALECTS = (
    Dialect(sends_schema=True, token_limit_field="max_completion_tokens"),
    Dialect(sends_schema=True, token_limit_field="max_tokens"),
    Dialect(sends_schema=False, token_limit_field="max_completion_tokens"),
    Dialect(sends_schema=False, token_limit_field="max_tokens"),
)
"""The dialects to try on a new server, in order."""


class ServerBusyError(Exception):
    """The server gave no usable reply this time, but a retry may work."""


class RejectedRequestError(Exception):
    """The server does not accept this request, so sending it again would not help."""


@dataclass
class CompletionsClient:
    """The connection to one model on one server. Get it from `connect`."""

    model: str
    client: openai.OpenAI
    dialect: Dialect | None = None
    """The dialect that the server has accepted, or None before its first reply."""
    not_before: float = 0
    """The time until which the server asked for no more requests, by `time.monotonic`."""

    def complete(self, fields: dict[str, Any], seconds: float) -> ChatCompletion:
        """Send one request with the body `fields`, and wait up to `seconds` for the reply.

        Raises:
            ServerBusyError: If a retry may work.
            RejectedRequestError: If only another request may work.
            ShowHarnessError: If the model's name, the key or the account is at fault.
        """
        completions = self.client.chat.completions.with_raw_response
        try:
            reply = completions.create(model=self.model, timeout=seconds, **fields)
            return ChatCompletion.model_validate_json(reply.content)
        except ValidationError as error:
            excerpt = safe_excerpt(reply.text)
            raise ServerBusyError(f"the reply is not one chat completion: {excerpt}") from error
        except openai.APIConnectionError as error:
            cause = safe_excerpt(str(error.__cause__ or error))
            raise ServerBusyError(f"no reply came from {URL_VARIABLE} ({cause})") from error
        except openai.APIStatusError as error:
            raise self._translate_status(error) from None

    def configuration_error(self, cause: str) -> ShowHarnessError:
        """Return the error for a failure that only the user can fix."""
        fix = f"Check its name, {URL_VARIABLE}, {KEY_VARIABLE} and its credit."
        return ShowHarnessError(f"For the model {self.model}, {cause}. {fix}")

    def _translate_status(self, error: openai.APIStatusError) -> Exception:
        """Return the exception for an HTTP error, and note any delay that the server asks for."""
        status = error.status_code
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        cause = f"the server answered {status} ({safe_excerpt(str(body))})"
        if status in (400, 422):  # Bad Request, Unprocessable Content
            return RejectedRequestError(cause)
        is_temporary = status >= 500 or status in RETRY_STATUSES
        if not is_temporary or error.code == "insufficient_quota":
            return self.configuration_error(cause)
        self.not_before = time.monotonic() + _retry_after_seconds(error.response.headers)
        return ServerBusyError(cause)


def connect(model: str) -> CompletionsClient:
    """Return the process's client for a model, with the URL and the key from the environment."""
    address = os.environ.get(URL_VARIABLE, "").strip()
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (address or key):
        raise ShowHarnessError(
            f"openai:{model} needs {KEY_VARIABLE}, or {URL_VARIABLE} for your own server."
        )
    try:
        url = str(HttpUrl(address or "https://api.openai.com/v1"))
    except ValidationError:
        raise ShowHarnessError(
            f"{URL_VARIABLE} is not a URL. Write it as http://127.0.0.1:8000/v1."
        ) from None
    if not (key.isascii() and key.isprintable()):
        raise ShowHarnessError(f"{KEY_VARIABLE} contains an invalid character. Paste it again.")
    return _cached_client(model, url, key or "none")


@cache
def _cached_client(model: str, address: str, key: str) -> CompletionsClient:
    address, login = split_login(address)  # A login in the URL would appear in the client's log.
    options: dict[str, Any] = {}
    try:
        if not may_use_proxy(address):
            # `trust_env=False` turns off the proxies, but also SSL_CERT_FILE. The default SSL
            # context reads that variable again.
            options = {"trust_env": False, "verify": ssl.create_default_context()}
        # Follow no redirects, so that the pictures go only to the address that the user gave.
        http = openai.DefaultHttpxClient(auth=login, follow_redirects=False, **options)
    except Exception as error:  # Omit its message, because it may hold the proxy's password.
        raise ShowHarnessError(
            f"The client cannot use this machine's proxy or certificates ({type(error).__name__}). "
            "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
        ) from None
    client = openai.OpenAI(base_url=address, api_key=key, max_retries=0, http_client=http)
    return CompletionsClient(model, client)


def request_body(
    content: list[dict[str, Any]], schema: dict[str, Any], max_tokens: int, dialect: Dialect
) -> dict[str, Any]:
    """Return the body of a request with one user message."""
    body: dict[str, Any] = {
        "messages": [{"role": "user", "content": content}],
        dialect.token_limit_field: max_tokens,
    }
    if dialect.sends_schema:
        json_schema = {"name": "answer", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return body


def message_content(text: str, pictures: Mapping[str, Picture]) -> list[dict[str, Any]]:
    """Return the parts of a message.

    The text comes first, so that a server can cache the start that successive requests share.
    """
    content: list[dict[str, Any]] = [{"type": "text", "text": text}]
    for camera, picture in pictures.items():
        content.append({"type": "text", "text": f"The camera {camera}:"})
        content.append({"type": "image_url", "image_url": {"url": _jpeg_data_url(picture)}})
    return content


def scale_down(picture: Picture) -> Image.Image:
    """Return a picture at the size at which it is sent."""
    image = Image.fromarray(picture)
    image.thumbnail((MAX_PICTURE_SIDE, MAX_PICTURE_SIDE))
    return image


def _jpeg_data_url(picture: Picture) -> str:
    jpeg = io.BytesIO()
    scale_down(picture).save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _retry_after_seconds(headers: Mapping[str, str]) -> float:
    """Return the delay that a server asks for. It may give milliseconds, seconds or a date."""
    retry_after = headers.get("retry-after", "0")
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
