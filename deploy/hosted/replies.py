"""What counts as an answer. Nothing is fished out of a reply: it is right as a whole, or wrong."""

import json
import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

_THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)


class Form(BaseModel):
    """JSON to ask for. A strict schema allows no field to have a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    @classmethod
    def read(cls, reply: str) -> Self:
        try:
            json.loads(reply, object_pairs_hook=_once_each)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError("it is not the JSON alone") from error
        return cls.model_validate_json(reply)


def said(content: str) -> str:
    """Without white space around it, and a closed think block before it."""
    thought = _THOUGHT.match(content)
    if not (reply := content[thought.end() if thought else 0 :].strip()):
        raise ValueError("it is empty")
    return reply


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("it gives a field twice")
    return fields
