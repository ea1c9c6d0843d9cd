"""The keys of a TOML task file. Lengths are in metres, in the world frame."""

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

from showharness.config import StrictConfig, parse_toml
from showharness.errors import ShowHarnessError, one_line
from showharness.text import clean_task, read_text

MAX_OBJECTS = 20
MAX_COORDINATE_M = 1
"""A larger x or y is out of reach, and was probably not written in metres."""
SIZE_FORMATS = {
    "box": "[x, y, z]",
    "tray": "[x, y, z]",
    "cylinder": "[diameter, height]",
    "sphere": "[diameter]",
}
"""How `size` is written for each shape."""


def _normalise_name(text: Any) -> Any:
    """Make a name lower case, with no outer spaces. Leave other types for pydantic to refuse."""
    return unicodedata.normalize("NFC", text).strip().lower() if isinstance(text, str) else text


def _number_to_range(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the lower end of the range first")
    return bounds


def _parse_colour(colour: Any) -> Any:
    """Turn a colour's name or hex code into red, green and blue, each from 0 to 1."""
    if not isinstance(colour, str):
        return colour
    return tuple(channel / 255 for channel in ImageColor.getrgb(colour.replace(" ", ""))[:3])


def _count_given(*values: object) -> int:
    return len([value for value in values if value is not None])


Channel = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(gt=0)]
ObjectName = Annotated[
    str, StringConstraints(pattern=r"^[\w -]{1,40}$"), BeforeValidator(_normalise_name)
]
Range = Annotated[
    tuple[float, float], BeforeValidator(_number_to_range), AfterValidator(_check_range_order)
]
"""A lowest and a highest value. In the file, one number stands for both."""


class PlacementSpec(StrictConfig):
    """The ranges from which each layout draws an object's centre and yaw, uniformly."""

    x: Range
    y: Range
    yaw_degrees: Range = (0, 0)

    @model_validator(mode="after")
    def _check_coordinates(self) -> Self:
        if max(map(abs, (*self.x, *self.y))) > MAX_COORDINATE_M:
            raise ValueError(f"x and y are in metres, and over {MAX_COORDINATE_M} is out of reach")
        return self


class ObjectSpec(StrictConfig):
    """One `[objects.NAME]` section. It has exactly one of `mesh`, `mjcf` and `shape`."""

    mesh: str | None = None
    """The path of an OBJ or STL file with z up, relative to the task file."""
    mjcf: str | None = None
    """The path of an MJCF file of one rigid object, relative to the task file."""
    shape: Annotated[
        Literal["box", "cylinder", "sphere", "tray"] | None, BeforeValidator(_normalise_name)
    ] = None
    size: tuple[Length, ...] = ()
    """The full lengths of a `shape`, not the half lengths. See `SIZE_FORMATS`."""
    scale: Length = 1
    """Multiplies all lengths. For a mesh in millimetres, it is 0.001."""
    colour: Annotated[tuple[Channel, Channel, Channel] | None, BeforeValidator(_parse_colour)] = (
        None
    )
    fixed: bool = False
    """If true, nothing can move the object."""
    place: PlacementSpec

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if _count_given(self.mesh, self.mjcf, self.shape) != 1:
            raise ValueError("give exactly one of mesh, mjcf and shape")
        if self.shape is None and self.size:
            raise ValueError("size is for a shape. Resize a mesh or an MJCF model with scale")
        if self.shape:
            lengths = self.lengths
            if len(lengths) != 3 or (self.shape == "cylinder" and lengths[0] != lengths[1]):
                raise ValueError(f"a {self.shape} needs size = {SIZE_FORMATS[self.shape]}")
        return self

    @property
    def lengths(self) -> tuple[float, ...]:
        """A shape's full size along x, y and z."""
        if self.shape == "sphere" and len(self.size) == 1:
            (diameter,) = self.size
            return diameter, diameter, diameter
        if self.shape == "cylinder" and len(self.size) == 2:
            diameter, height = self.size
            return diameter, diameter, height
        return self.size


class SuccessSpec(StrictConfig):
    """What counts as success: an item, and exactly one of `on`, `in` and `held`."""

    item: ObjectName
    """The object to pick up."""
    on: ObjectName | None = None
    """The object that the item must rest on."""
    inside: ObjectName | None = Field(default=None, alias="in")
    """The object that the item must rest in."""
    held: Length | None = None
    """How far above the table the lowest point of the held item must be."""

    @model_validator(mode="after")
    def _check_one_goal(self) -> Self:
        if _count_given(self.on, self.inside, self.held) != 1:
            raise ValueError("give exactly one of on, in and held")
        return self

    @property
    def target(self) -> str | None:
        """The name of the object to put the item on or in, or None if it is only lifted."""
        return self.on or self.inside


class TaskSpec(StrictConfig):
    """A whole task file."""

    version: Literal[1]
    instruction: Annotated[str, Field(min_length=1), AfterValidator(clean_task)]
    success: SuccessSpec
    max_steps: int = Field(default=150, ge=1, le=10_000)
    """The most steps that an episode may take, at the default step size."""
    objects: dict[ObjectName, ObjectSpec] = Field(min_length=1, max_length=MAX_OBJECTS)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and validate a task file. This does not load its meshes."""
        if not path.is_file():
            raise ShowHarnessError(f"There is no task file at {path}. Check the path.")
        try:
            return cls.model_validate(parse_toml(read_text(path)))
        except ValueError as error:
            raise ShowHarnessError(
                f"The task file {path} is not valid: {one_line(error)}. A task file has the keys "
                "version, instruction and success, and an [objects.NAME] table for each object."
            ) from error

    @field_validator("objects", mode="before")
    @classmethod
    def _check_distinct_names(cls, objects: Any) -> Any:
        if isinstance(objects, dict):
            names = {_normalise_name(name) for name in objects}
            if len(names) < len(objects):
                raise ValueError("two names differ only in letter case or spaces")
        return objects

    @model_validator(mode="after")
    def _check_success_names(self) -> Self:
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
