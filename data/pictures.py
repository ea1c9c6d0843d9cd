"""The pictures of stored steps. They are read and decoded only when they are used.

So a long episode from large cameras takes no more memory than a short one.
"""

import io
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from PIL import Image

from showharness.errors import ShowHarnessError
from showharness.types import Picture

MAX_PIXELS = 40_000_000
"""The most pixels in a picture. An 8K camera has 33 million."""
PICTURE_ERRORS = (OSError, SyntaxError, ValueError, OverflowError)
"""What Pillow raises for a damaged picture."""

PictureFiles = Mapping[str, bytes]
"""One step's compressed pictures, by camera name."""


@dataclass(frozen=True, eq=False)
class LazyFiles(Mapping[str, bytes]):
    """`PictureFiles` that call `read` for each picture, and keep none."""

    cameras: Collection[str]
    read: Callable[[str], bytes]

    def __getitem__(self, camera: str) -> bytes:
        if camera not in self.cameras:
            raise KeyError(camera)
        return self.read(camera)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cameras)

    def __len__(self) -> int:
        return len(self.cameras)


class EncodedPictures(Mapping[str, Picture]):
    """A step's pictures by camera name. Each is decoded only when it is accessed."""

    def __init__(self, files: PictureFiles) -> None:
        self.files = files

    def __getitem__(self, camera: str) -> Picture:
        file = self.files[camera]
        try:
            return np.array(open_picture(file).convert("RGB"))
        except PICTURE_ERRORS as error:
            raise ShowHarnessError(
                f"A picture from the camera {camera} is damaged. Copy the files again."
            ) from error

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)


def open_picture(file: bytes) -> Image.Image:
    """Read a picture's header, and refuse the picture if it is too large to decode."""
    with suppress(Image.DecompressionBombError):
        picture = Image.open(io.BytesIO(file))
        if picture.width * picture.height <= MAX_PIXELS:
            return picture
    raise ShowHarnessError(
        f"A picture has more than {MAX_PIXELS // 10**6} million pixels. Scale the pictures down."
    )


def encode_png(picture: Picture) -> bytes:
    """Encode a picture as PNG, which is lossless, so training sees what a live policy sees."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=3)  # 1 is fastest, 9 is smallest
    return file.getvalue()


def as_png_files(pictures: Mapping[str, Picture]) -> PictureFiles:
    """Return pictures in the form in which a dataset stores them."""
    return LazyFiles(tuple(pictures), lambda camera: encode_png(pictures[camera]))


def picture_columns(files: PictureFiles) -> dict[str, dict[str, bytes]]:
    """Return the part of a row that holds these pictures."""
    return {f"image_{camera}": {"bytes": file} for camera, file in files.items()}


def verify_pictures(rows: pa.Table | pa.RecordBatch) -> None:
    """Raise `ValueError` if a picture is damaged.

    A PNG has its own checksums, so this also works for files that have no checksums of ours, such
    as the journal of an unfinished episode.
    """
    for name in [name for name in rows.column_names if name.startswith("image_")]:
        for picture in rows[name]:
            try:
                Image.open(io.BytesIO(picture["bytes"].as_py())).verify()
            except (*PICTURE_ERRORS, Image.DecompressionBombError) as error:
                raise ValueError(f"a picture in {name} is damaged") from error
