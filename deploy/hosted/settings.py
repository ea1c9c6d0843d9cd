"""The settings for asking hosted models, and the totals of what an episode has used."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from showharness.config import StrictConfig, Word

HOSTED_PREFIX = "openai:"


def parse_model_name(text: str) -> str:
    """Return the `MODEL` in `openai:MODEL`, and raise `ValueError` for any other text."""
    name = text[len(HOSTED_PREFIX) :].strip()
    if not text.lower().startswith(HOSTED_PREFIX) or not name:
        raise ValueError("write openai:MODEL, with the name that the server knows the model by")
    return name


def _resolve_from_harness_folder(path: Path, info: ValidationInfo) -> Path:
    """The harness file's reader passes the file's folder as the validation context."""
    return Path(info.context or ".") / path.expanduser()


ModelName = Annotated[str, AfterValidator(parse_model_name)]
"""The type of a setting that is written `openai:MODEL`. Its value is `MODEL`."""
HarnessRelativePath = Annotated[Path, AfterValidator(_resolve_from_harness_folder)]
"""The type of a setting that is a path, relative to the harness file's folder."""
GuidanceText = Annotated[str, Field(max_length=4000)]
"""The type of a setting that is the user's own text for a model's prompt."""


class HostedSettings(StrictConfig):
    """The `[hosted]` table of a harness file. It applies to the policy and to every plugin."""

    attempts: int = Field(default=3, ge=1, le=10)
    """How many replies to one question may be refused. A busy server uses none of them."""
    request_seconds: float = Field(default=600, gt=0, le=600)
    """The seconds that one request may take. Set it below `--timeout` to retry a slow request."""
    episode_tokens: int = Field(default=1_000_000, ge=1)
    """No request starts once an episode has used this many tokens."""
    reply_tokens: int = Field(default=4096, ge=1, le=200_000)
    """The most tokens in a reply, with its reasoning. It doubles after a reply that is cut off."""
    reasoning_effort: Word = ""
    """The API's `reasoning_effort`, such as "low". It is sent only if it is set."""
    transcript: HarnessRelativePath | None = None
    """A file that gets one line of JSON for each request. By default there is none."""
    symbols: bool = False
    """Give the units meaningless names, UA to UP, as in the paper's ablation."""
    conventions: bool = True
    """Tell the model what each unit does."""


@dataclass
class EpisodeUsage:
    """An episode's use of hosted models, and any halt. The fields appear in `--json` reports."""

    requests: int = 0
    tokens: int = 0
    request_seconds: float = 0
    """The total time spent waiting for replies."""
    reviews: int = 0
    """How many times the reviewer checked the episode."""
    halt: str = ""
    """Why a plugin or the policy halted the episode, or "" if none did."""


def describe_usage(usages: Sequence[Any]) -> str:
    """Return a sentence with the total use of hosted models, or "" if there were no requests.

    Args:
        usages: Objects with `requests`, `tokens` and `request_seconds`, such as trials.
    """
    requests = sum(usage.requests for usage in usages)
    if not requests:
        return ""
    tokens = sum(usage.tokens for usage in usages)
    seconds = sum(usage.request_seconds for usage in usages)
    return f"{requests:,} request(s) took {tokens:,} tokens and {seconds:.1f} s."
