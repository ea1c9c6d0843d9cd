"""The keys of a task file. Lengths are in metres."""

import tomllib
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from PIL import ImageColor
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from showharness.errors import ShowHarnessError, reason
from showharness.tables import Table
from showharness.text import clean_task, read_text

MAX_OBJECTS = 20
FURTHEST_M = 1
SIZES = {
    "box": "[x, y, z]",
    "tray": "[x, y, z]",
    "cylinder": "[diameter, height]",
    "sphere": "[diameter]",
}


def _plain(text: Any) -> Any:
    return unicodedata.normalize("NFC", text).strip().lower() if isinstance(text, str) else text


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("write the lower end of the range first")
    return span


def _rgb(colour: Any) -> Any:
    if not isinstance(colour, str):
        return colour
    return tuple(part / 255 for part in ImageColor.getrgb(colour.replace(" ", ""))[:3])


Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(gt=0)]
ObjectName = Annotated[str, StringConstraints(pattern=r"^[\w -]{1,40}$"), BeforeValidator(_plain)]
Span = Annotated[
    tuple[float, float],
    BeforeValidator(lambda span: (span, span) if isinstance(span, int | float) else span),
    AfterValidator(_ordered),
]


class Place(Table):
    """Where the middle of an object is put. Each layout draws evenly from the ranges."""

    x: Span
    y: Span
    yaw_degrees: Span = (0, 0)

    @model_validator(mode="after")
    def _on_the_table(self) -> Self:
        if max(map(abs, (*self.x, *self.y))) > FURTHEST_M:
            raise ValueError(f"x and y are in metres, and over {FURTHEST_M} is out of reach")
        return self


class ObjectSpec(Table):
    mesh: str | None = None
    mjcf: str | None = None
    shape: Annotated[
        Literal["box", "cylinder", "sphere", "tray"] | None, BeforeValidator(_plain)
    ] = None
    size: tuple[Length, ...] = ()
    scale: Length = 1
    colour: Annotated[tuple[Share, Share, Share] | None, BeforeValidator(_rgb)] = None
    fixed: bool = False
    place: Place

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.mesh, self.mjcf, self.shape)) != 1:
            raise ValueError("give exactly one of mesh, mjcf and shape")
        if self.shape is None and self.size:
            raise ValueError("size is for a shape. Resize a mesh or an MJCF model with scale")
        if self.shape:
            lengths = self.lengths
            if len(lengths) != 3 or (self.shape == "cylinder" and lengths[0] != lengths[1]):
                raise ValueError(f"a {self.shape} needs size = {SIZES[self.shape]}")
        return self

    @property
    def lengths(self) -> tuple[float, ...]:
        """A shape's whole extent along x, y and z."""
        round_shapes = {("sphere", 1): self.size * 3, ("cylinder", 2): self.size[:1] + self.size}
        return round_shapes.get((str(self.shape), len(self.size)), self.size)


class Success(Table):
    item: ObjectName
    on: ObjectName | None = None
    inside: ObjectName | None = Field(default=None, alias="in")
    held: Length | None = None

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if sum(goal is not None for goal in (self.on, self.inside, self.held)) != 1:
            raise ValueError("give exactly one of on, in and held")
        return self

    @property
    def target(self) -> str | None:
        return self.on or self.inside


class TaskSpec(Table):
    version: Literal[1]
    instruction: Annotated[str, Field(min_length=1), AfterValidator(clean_task)]
    success: Success
    max_steps: int = Field(default=150, ge=1, le=10_000)
    objects: dict[ObjectName, ObjectSpec] = Field(min_length=1, max_length=MAX_OBJECTS)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise ShowHarnessError(f"There is no task file at {path}. Check the path.")
        try:
            return cls.model_validate(tomllib.loads(read_text(path)))
        except ValueError as error:
            raise ShowHarnessError(
                f"The task file {path} is not valid: {reason(error)}. See docs/own-task.md."
            ) from error

    @field_validator("objects", mode="before")
    @classmethod
    def _distinct(cls, objects: Any) -> Any:
        if isinstance(objects, dict) and len(set(map(_plain, objects))) < len(objects):
            raise ValueError("two names differ only in letter case or spaces")
        return objects

    @model_validator(mode="after")
    def _names_objects(self) -> Self:
        item, target = self.success.item, self.success.target
        for name in (item, target):
            if name and name not in self.objects:
                raise ValueError(
                    f"success names {name}, and the objects are {', '.join(self.objects)}"
                )
        if item == target:
            raise ValueError(f"success asks for the {item} to be put on or in itself")
        if self.objects[item].fixed:
            raise ValueError(f"the {item} is fixed, so it cannot be the item of success")
        return self
