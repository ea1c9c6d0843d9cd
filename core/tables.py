"""The tables of the TOML files that users write: rigs, harnesses and tasks."""

from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

T = TypeVar("T")
Point = tuple[float, float, float]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Table(BaseModel):
    """A misspelt key is an error: left unread, it could leave a limit at its default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in keys:
                near = get_close_matches(key.lower(), keys, n=1)
                mend = f"write {near[0]}" if near else f"use one of {', '.join(keys)}"
                raise ValueError(f"there is no key {key!r}: {mend}")
        return table


def left_first(arms: dict[str, T]) -> dict[str, T]:
    if len(arms) == 1:
        return arms
    if arms.keys() != {"left", "right"}:
        raise ValueError("two arms must be named left and right")
    return dict(sorted(arms.items()))
