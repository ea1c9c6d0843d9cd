"""Parses a hosted model's reply.

A reply may move an arm, so it must be valid as a whole. An answer is never picked out of other
text. The messages of the errors raised here are shown to the model, for its next attempt.
"""

import json
import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

_CODE_FENCE = re.compile(r"```(?:json|text|plaintext)?(.*)```", re.DOTALL | re.IGNORECASE)


class ReplySchema(BaseModel):
    """The base class of the JSON objects that a model is asked for.

    A subclass's name and docstring reach the model in the JSON schema. Its fields must have no
    defaults, as the API's strict mode does not allow them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    @classmethod
    def read(cls, reply: str) -> Self:
        """Parse a reply, and raise `ValueError` unless it is exactly one valid JSON object."""
        try:  # pydantic would silently take the last of two equal keys.
            json.loads(reply, object_pairs_hook=_refuse_repeated_keys)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError("it is not the JSON alone") from error
        return cls.model_validate_json(reply)


def strip_reply(content: str) -> str:
    """Return a reply without its reasoning, and without a code fence or white space around it."""
    reply = content.strip()
    if not _is_json(reply):  # a string in a JSON answer may hold any text
        # Some chat templates write the opening <think> themselves, so the reply has only the end.
        reply = reply.split("</think>", maxsplit=1)[-1].strip()
    if fenced := _CODE_FENCE.fullmatch(reply):
        reply = fenced[1].strip()
    if not reply:
        raise ValueError("it is empty")
    return reply


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("it gives a field twice")
    return fields
