"""One request to the Chat Completions API."""

import base64
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import openai
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from showharness.errors import ShowHarnessError, reason
from showharness.types import Picture

KEY, ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"
PICTURE_SIDE = 768
DIALECTS = [(s, n) for s in (True, False) for n in ("max_completion_tokens", "max_tokens")]
"""Whether to send a schema, and what to call the limit. A server's first fit is kept."""
PASSING = (408, 409, 429)
"""With 500 and above, the statuses that are worth another try."""


class BusyError(Exception):
    """No reply this time."""

    def __init__(self, why: str, wait_s: float = 0) -> None:
        super().__init__(why)
        self.wait_s = wait_s


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    total_tokens: int = Field(default=0, ge=0)


class Completion(BaseModel):
    """The client does not check what a server sends."""

    choices: list[_Choice] = Field(min_length=1, max_length=1)
    usage: _Usage | None = None

    @property
    def text(self) -> str:
        return self.choices[0].message.content or ""

    def require_complete(self) -> None:
        (choice,) = self.choices
        if choice.finish_reason == "length":
            raise ValueError("it was cut off at the limit of tokens")
        if choice.finish_reason != "stop" or choice.message.refusal or choice.message.tool_calls:
            raise ValueError("it is a refusal, or unfinished")


@dataclass
class Server:
    model: str
    client: openai.OpenAI
    dialect: int = 0

    def complete(
        self, content: list[dict[str, Any]], schema: dict[str, Any], tokens: int, seconds: float
    ) -> Completion:
        form = {"name": "answer", "strict": True, "schema": schema}
        for dialect, (structured, limit) in list(enumerate(DIALECTS))[self.dialect :]:
            fields: dict[str, Any] = {"messages": [{"role": "user", "content": content}]}
            if structured:
                fields["response_format"] = {"type": "json_schema", "json_schema": form}
            try:
                completion = self._post(fields | {limit: tokens, "timeout": seconds})
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                complaint = _complaint(error)
            else:
                self.dialect = dialect
                return completion
        raise BusyError(complaint)

    def _post(self, fields: dict[str, Any]) -> Completion:
        try:
            reply = self.client.chat.completions.with_raw_response.create(
                model=self.model, **fields
            )
            return Completion.model_validate_json(reply.content)
        except ValidationError as error:
            raise BusyError("the server's reply is not one chat completion") from error
        except openai.APIConnectionError as error:
            raise BusyError(f"no reply came from {ADDRESS} ({reason(error)})") from error
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            raise
        except openai.APIStatusError as error:
            if error.status_code in PASSING or error.status_code >= 500:
                raise BusyError(_complaint(error), _wait(error.response.headers)) from error
            raise ShowHarnessError(
                f"For the model {self.model}, {_complaint(error)}. "
                f"Check its name, {ADDRESS} and {KEY}."
            ) from None


def connect(model: str) -> Server:
    address, key = (os.environ.get(name, "").strip() for name in (ADDRESS, KEY))
    if not (address or key):
        raise ShowHarnessError(f"openai:{model} needs {KEY}, or {ADDRESS} for your own server.")
    if address and not address.lower().startswith(("http://", "https://")):
        raise ShowHarnessError(f"{ADDRESS} is no URL. Write it as http://127.0.0.1:8000/v1.")
    if not (key.isascii() and key.isprintable()):
        raise ShowHarnessError(f"{KEY} holds a character that no key has. Paste it again.")
    return _connected(model, address or "https://api.openai.com/v1", key or "none")


@cache
def _connected(model: str, address: str, key: str) -> Server:
    return Server(model, openai.OpenAI(base_url=address, api_key=key, max_retries=0))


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
    """A server may repeat it."""
    key = os.environ.get(KEY, "").strip()
    return text.replace(key, "[key]") if key else text


def _complaint(error: openai.APIStatusError) -> str:
    body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    words = "".join(filter(str.isprintable, without_key(str(body))))[:200]
    return f"the server answered {error.status_code} ({words})"


def _wait(headers: Mapping[str, str]) -> float:
    """Retry-After in seconds. As a date, it is left to the usual back-off."""
    try:
        return float(headers.get("retry-after", 0))
    except ValueError:
        return 0
