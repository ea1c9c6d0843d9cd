"""The part of a Chat Completions response that we read.

It is validated here, because the `openai` package does not check what a server sends.
"""

from typing import Any

from pydantic import BaseModel, Field

FINISHED_REASONS = ("stop", "stop_sequence", "eos", "eos_token", "end_turn")
"""The values of `finish_reason` with which servers say that the model ended its reply."""
CUT_OFF_REASONS = ("length", "max_tokens", "model_length")
REASONING_PARTS = ("thinking", "reasoning")
"""The types of content part that hold the model's reasoning, which is no part of its answer."""


class ReplyCutOffError(ValueError):
    """The reply reached the limit on its tokens."""


class _ContentPart(BaseModel):
    type: str
    text: str | None = None
    thinking: Any = None


class _CompletionMessage(BaseModel):
    content: list[_ContentPart] | str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None


class _CompletionChoice(BaseModel):
    message: _CompletionMessage
    finish_reason: str | None = None


class _CompletionUsage(BaseModel):
    total_tokens: int | None = Field(default=None, ge=0)


class ChatCompletion(BaseModel):
    """A response with exactly one choice."""

    choices: list[_CompletionChoice] = Field(min_length=1, max_length=1)
    usage: _CompletionUsage | None = None

    @property
    def text(self) -> str:
        """The text of the reply."""
        return "".join(part.text or "" for part in self._answer_parts)

    @property
    def reasoning(self) -> str:
        """The reasoning that the server returned apart from the text. Servers differ in where."""
        message = self.choices[0].message
        parts = message.content if isinstance(message.content, list) else []
        in_parts = [part.thinking or part.text for part in parts if part.type in REASONING_PARTS]
        return _plain_text(message.reasoning_content or message.reasoning or in_parts)

    @property
    def total_tokens(self) -> int | None:
        """The tokens of the request and the reply together, if the server counted them."""
        return self.usage.total_tokens if self.usage else None

    def require_complete(self) -> None:
        """Raise `ValueError` unless the model finished an ordinary text reply."""
        message = self.choices[0].message
        finish_reason = (self.choices[0].finish_reason or "no finish_reason").lower()
        if finish_reason in CUT_OFF_REASONS:
            raise ReplyCutOffError("it was cut off at reply_tokens or episode_tokens")
        if message.refusal:
            raise ValueError(f"the model declined: {message.refusal}")
        if any(part.type != "text" for part in self._answer_parts):
            raise ValueError("a part of it is not text")
        if finish_reason not in FINISHED_REASONS or message.tool_calls or message.function_call:
            raise ValueError(f"it calls a tool, or is unfinished ({finish_reason})")

    @property
    def _answer_parts(self) -> list[_ContentPart]:
        content = self.choices[0].message.content
        if not isinstance(content, list):
            return [_ContentPart(type="text", text=content)]
        return [part for part in content if part.type not in REASONING_PARTS]


def _plain_text(value: object) -> str:
    """Return the text in a string, in a part with the key `text`, or in a list of those."""
    if isinstance(value, list):
        return "".join(map(_plain_text, value))
    if isinstance(value, dict):
        return _plain_text(value.get("text"))
    return value if isinstance(value, str) else ""
