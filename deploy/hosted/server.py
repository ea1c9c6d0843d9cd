"""One request to the Chat Completions API."""

import base64
import io
import os
import re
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
from pydantic import BaseModel, Field, HttpUrl, ValidationError

from showharness.deploy.hosted.access import (
    ADDRESS,
    KEY,
    SHORTEST_SECRET,
    may_use_proxy,
    secrets,
    split_login,
)
from showharness.errors import ShowHarnessError
from showharness.types import Picture

PICTURE_SIDE = 768
Dialect = tuple[bool, str]
DIALECTS = [(s, n) for s in (True, False) for n in ("max_completion_tokens", "max_tokens")]
"""Whether to send a schema, and what to call the limit."""
PASSING = (408, 409, 429)
"""With 500 and above, the statuses that are worth another try."""


class BusyError(Exception):
    """No reply this time."""


class MisfitError(Exception):
    """The server does not take this request, and never will."""


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    total_tokens: int | None = Field(default=None, ge=0)


class Completion(BaseModel):
    """The client does not check what a server sends."""

    choices: list[_Choice] = Field(min_length=1, max_length=1)
    usage: _Usage | None = None

    @property
    def text(self) -> str:
        return self.choices[0].message.content or ""

    def require_complete(self) -> None:
        message, end = self.choices[0].message, self.choices[0].finish_reason
        if end == "length":
            raise ValueError("it was cut off at reply_tokens, or at the last of episode_tokens")
        if message.refusal:
            raise ValueError(f"the model declined: {message.refusal}")
        if end != "stop" or message.tool_calls or message.function_call:
            raise ValueError(f"it calls a tool, or is unfinished ({end})")


@dataclass
class Server:
    model: str
    client: openai.OpenAI
    dialect: Dialect | None = None
    """The one that it has answered in."""
    not_before: float = 0
    """When it asked to be left alone until, by `time.monotonic`."""

    def complete(self, fields: dict[str, Any], seconds: float) -> Completion:
        completions = self.client.chat.completions.with_raw_response
        try:
            reply = completions.create(model=self.model, timeout=seconds, **fields)
            return Completion.model_validate_json(reply.content)
        except ValidationError as error:
            raise BusyError(f"the reply is not one chat completion: {shown(reply.text)}") from error
        except openai.APIConnectionError as error:
            cause = shown(str(error.__cause__ or error))
            raise BusyError(f"no reply came from {ADDRESS} ({cause})") from error
        except openai.APIStatusError as error:
            raise self._meaning(error) from None

    def refusal(self, complaint: str) -> ShowHarnessError:
        mend = f"Check its name, {ADDRESS}, {KEY} and its credit."
        return ShowHarnessError(f"For the model {self.model}, {complaint}. {mend}")

    def _meaning(self, error: openai.APIStatusError) -> Exception:
        status, headers = error.status_code, error.response.headers
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        complaint = f"the server answered {status} ({shown(str(body))})"
        if status in (400, 422):
            return MisfitError(complaint)
        if (status < 500 and status not in PASSING) or error.code == "insufficient_quota":
            return self.refusal(complaint)
        self.not_before = time.monotonic() + _wait(headers)
        return BusyError(complaint)


def connect(model: str) -> Server:
    address, key = (os.environ.get(name, "").strip() for name in (ADDRESS, KEY))
    if not (address or key):
        raise ShowHarnessError(f"openai:{model} needs {KEY}, or {ADDRESS} for your own server.")
    try:
        url = str(HttpUrl(address or "https://api.openai.com/v1"))
    except ValidationError:
        raise ShowHarnessError(
            f"{ADDRESS} is no URL. Write it as http://127.0.0.1:8000/v1."
        ) from None
    if not (key.isascii() and key.isprintable()):
        raise ShowHarnessError(f"{KEY} holds a character that no key has. Paste it again.")
    return _connected(model, url, key or "none")


@cache
def _connected(model: str, address: str, key: str) -> Server:
    address, login = split_login(address)  # the client's log would show them
    # Without the environment's proxies, the client would also lose its SSL_CERT_FILE.
    direct: dict[str, Any] = {"trust_env": False, "verify": ssl.create_default_context()}
    try:
        http = openai.DefaultHttpxClient(
            auth=login,
            follow_redirects=False,  # the pictures go nowhere else
            **({} if may_use_proxy(address) else direct),
        )
    except Exception as error:  # its own words may hold the proxy's password
        raise ShowHarnessError(
            f"The client cannot use this machine's proxy or certificates ({type(error).__name__}). "
            "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
        ) from None
    client = openai.OpenAI(base_url=address, api_key=key, max_retries=0, http_client=http)
    return Server(model, client)


def body(
    content: list[dict[str, Any]], schema: dict[str, Any], tokens: int, dialect: Dialect
) -> dict[str, Any]:
    structured, limit = dialect
    fields: dict[str, Any] = {"messages": [{"role": "user", "content": content}], limit: tokens}
    if structured:
        form = {"name": "answer", "strict": True, "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": form}
    return fields


def parts(text: str, pictures: Mapping[str, Picture]) -> list[dict[str, Any]]:
    """The text comes first, so that a server can cache what requests share."""
    content: list[dict[str, Any]] = [{"type": "text", "text": text}]
    for camera, picture in pictures.items():
        (image := Image.fromarray(picture)).thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        content.append({"type": "text", "text": f"The camera {camera}:"})
        content.append({"type": "image_url", "image_url": {"url": url}})
    return content


def without_key(text: str) -> str:
    """A server may repeat the key, or any other secret that it was sent."""
    for secret in sorted(secrets(), key=len, reverse=True):
        pattern = r"(?<!\w){}(?!\w)" if len(secret) < SHORTEST_SECRET else "{}"
        text = re.sub(pattern.format(re.escape(secret)), "[key]", text)
    return text


def shown(text: str) -> str:
    """A server's or a model's words, fit for a terminal."""
    return "".join(filter(str.isprintable, without_key(text)))[:300]


def _wait(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks for, in any of the three forms."""
    after = headers.get("retry-after", "0")
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(ValueError):
        return max(0, float(after))
    with suppress(ValueError):
        return parsedate_to_datetime(after).timestamp() - time.time()
    return 0
