"""Parses and checks the TOML files that users write: rigs, harnesses, tasks and key maps.

A *rig* file describes a robot's arms and cameras. A *harness* file lists the plugins that run
around a policy. In this module, a *table* is a TOML table (a section of the file).
"""

import tomllib
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

T = TypeVar("T")
Point = tuple[float, float, float]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
"""The name of an arm, a camera or an object. It is safe to use in file and column names."""
Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
"""A keyword that may be typed in any letter case."""
MAX_TOML_LENGTH = 100_000
MAX_TOML_DEPTH = 32
MAX_DOTS_IN_LINE = 500
"""The memory that a dotted key takes to parse grows with the square of its length."""


def parse_toml(text: str) -> dict[str, Any]:
    """Parse a user's file. Raise `ValueError` if it is not TOML, or has a later format version."""
    if len(text) > MAX_TOML_LENGTH:
        raise ValueError(f"it has more than {MAX_TOML_LENGTH:,} characters")
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") > MAX_DOTS_IN_LINE:
            raise ValueError(f"line {number} has more than {MAX_DOTS_IN_LINE} dots. Split it")
    try:
        document = tomllib.loads(text)
        _require_shallow(document, MAX_TOML_DEPTH)
    except tomllib.TOMLDecodeError as error:
        if not str(error).startswith(("Invalid hex value", "Unescaped '\\'")):
            raise
        raise ValueError(f"{error}. Put a Windows path in single quotes") from error
    except RecursionError:
        raise ValueError("its brackets or keys are nested too deeply") from None
    for key, value in document.items():
        if key.strip().lower() == "version" and value != 1:
            raise ValueError("version must be 1. If a later showharness wrote the file, upgrade")
    return document


def _require_shallow(value: object, levels: int) -> None:
    if levels < 0:
        raise RecursionError
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _require_shallow(child, levels - 1)


class StrictConfig(BaseModel):
    """A frozen table of settings that refuses unknown keys.

    If a misspelt key were ignored, a safety limit could silently stay at its default.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in keys:
                similar = get_close_matches(key.lower(), keys, n=1)
                fix = f"write {similar[0]}" if similar else f"use one of {', '.join(keys)}"
                raise ValueError(f"there is no key {key!r}: {fix}")
        return table


def left_first(arms: dict[str, T]) -> dict[str, T]:
    """Order the arms of a rig file left, then right. A single arm may have any name."""
    if len(arms) == 1:
        return arms
    if arms.keys() != {"left", "right"}:
        raise ValueError("two arms must be named left and right")
    return dict(sorted(arms.items()))
