"""How hosted models are asked, and what that has cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from showharness.tables import Table, Word

PREFIX = "openai:"


def model_name(text: str) -> str:
    if not text.lower().startswith(PREFIX) or not (name := text[len(PREFIX) :].strip()):
        raise ValueError("write openai:MODEL, with the name that the server knows the model by")
    return name


def _beside(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or ".") / path.expanduser()


ModelName = Annotated[str, AfterValidator(model_name)]
Beside = Annotated[Path, AfterValidator(_beside)]
"""Relative to the harness file."""
Advice = Annotated[str, Field(max_length=4000)]


class Hosting(Table):
    """The `[hosted]` table."""

    attempts: int = Field(default=3, ge=1, le=10)
    """How many replies to one question may be refused. A busy server uses none of them."""
    request_seconds: float = Field(default=600, gt=0, le=600)
    episode_tokens: int = Field(default=1_000_000, ge=1)
    reply_tokens: int = Field(default=4096, ge=1, le=200_000)
    reasoning_effort: Word = ""
    transcript: Beside | None = None
    symbols: bool = False
    conventions: bool = True


@dataclass
class Account:
    """What an episode took beside its steps."""

    requests: int = 0
    tokens: int = 0
    request_seconds: float = 0
    reviews: int = 0
    halt: str = ""


def cost(accounts: Sequence[Any]) -> str:
    """A line for them all, or none if no model was asked."""
    names = "requests", "tokens", "request_seconds"
    requests, tokens, seconds = (sum(getattr(one, name) for one in accounts) for name in names)
    return f"{requests:,} request(s) took {tokens:,} tokens and {seconds:.1f} s." * bool(requests)
