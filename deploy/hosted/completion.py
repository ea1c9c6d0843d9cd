"""The part of a Chat Completions response that we read.

It is validated here, because the `openai` package does not check what a server sends.
"""

from typing import Any

from pydantic import BaseModel, Field


class _CompletionMessage(BaseModel):
    content: str | None = None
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
        return self.choices[0].message.content or ""

    @property
    def total_tokens(self) -> int | None:
        """The tokens of the request and the reply together, if the server counted them."""
        return self.usage.total_tokens if self.usage else None

    def require_complete(self) -> None:
        """Raise `ValueError` unless the model finished an ordinary text reply."""
        message = self.choices[0].message
        finish_reason = self.choices[0].finish_reason
        if finish_reason == "length":
            raise ValueError("it was cut off, because it reached reply_tokens or episode_tokens")
        if message.refusal:
            raise ValueError(f"the model declined: {message.refusal}")
        if finish_reason != "stop" or message.tool_calls or message.function_call:
            raise ValueError(f"it calls a tool, or is unfinished ({finish_reason})")
