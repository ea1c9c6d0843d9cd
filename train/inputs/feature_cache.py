"""Stores the vision tower's output on disk. The tower is frozen, so a picture is encoded once.

If the connector is trained, the cache holds its input. On the stock path the tower runs in every
step, and the cache holds the decoded pictures.

A file holds one record for each picture: the features' bytes, and then their checksum. So a run
starts without reading the files, and checks each picture when it uses it.
"""

import errno
import hashlib
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from showharness.errors import ShowHarnessError
from showharness.files import atomic_write, require_writable
from showharness.train.inputs.cache_space import CacheSpace
from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.base_folder import cache_root

CACHE_VERSION = 2
"""Increase this when pictures are encoded in another way, so that no older file is used."""
PIXELS_PER_BATCH = {"cpu": 4 * 256**2, "cuda": 64 * 256**2}
"""The number of pixels that the vision tower is given at once, on each kind of device."""
CHECKSUM_BYTES = 4


def cache_folder() -> Path:
    """Return the folder of the feature cache, which all runs share."""
    return cache_root() / "features"


class FeatureCache:
    """Files of picture features, each named by a hash of its pictures, their size and the model."""

    def __init__(self, backbone: Backbone, folder: Path) -> None:
        self._backbone = backbone
        self.picture_size = backbone.picture_size
        self.folder = folder
        self.device = backbone.model.device
        self.batch_size = max(1, PIXELS_PER_BATCH[self.device.type] // self.picture_size**2)
        """The number of pictures that the vision tower is given at once."""
        # Hash everything that affects the features, except the pictures, which `path` adds.
        preprocessing = backbone.processor.image_processor.to_json_string()
        self._model_hash = hashlib.sha256(
            f"{CACHE_VERSION} {self.picture_size} {preprocessing}".encode()
        )
        for weight in backbone.encoder_weights():
            self._model_hash.update(_raw_bytes(weight))
        require_writable(folder)
        self.space = CacheSpace(folder)

    @property
    def bytes_per_picture(self) -> int:
        """The length of one record."""
        return self._example.nbytes + CHECKSUM_BYTES

    def path(self, sources: Iterable[bytes]) -> Path:
        """Return the cache file for the pictures that `sources` identify, such as their PNGs."""
        key = self._model_hash.copy()
        for source in sources:
            key.update(len(source).to_bytes(8) + source)
        return self.folder / f"{key.hexdigest()[:32]}.features"

    def claim(self, path: Path, pictures: int) -> bool:
        """Return whether the file is there and whole. If so, it is kept until this run ends."""
        return self.space.mark_used(path) == pictures * self.bytes_per_picture

    def write(self, path: Path, pictures: Sequence[Picture]) -> None:
        """Encode the pictures, and store their features in `path`."""
        batches = [
            self._backbone.encode(pictures[start : start + self.batch_size])
            for start in range(0, len(pictures), self.batch_size)
        ]
        records: list[memoryview | bytes] = []
        for index, content in enumerate(map(_raw_bytes, torch.cat(batches).cpu())):
            records += [content, _checksum(path, index, content)]
        self.store(path, b"".join(records))

    def store(self, path: Path, content: bytes) -> None:
        """Write a whole file, and first delete old files if the cache is full."""
        self.space.make_room(len(content))
        try:
            _write_file(path, content)
        except OSError as error:
            if error.errno != errno.EDQUOT:
                raise
            self.space.delete_unused()  # a disk's free space does not show a user's quota
            _write_file(path, content)

    def read(self, path: Path, index: int) -> Tensor:
        """Return the features of one picture in a cache file."""
        record = memoryview(bytearray(self.bytes_per_picture))
        try:
            with path.open("rb") as file:
                file.seek(index * len(record))
                file.readinto(record)
        except FileNotFoundError as error:
            raise ShowHarnessError(
                f"The cached features in {path} were removed during the run. Add --resume to "
                "continue."
            ) from error
        content = record[:-CHECKSUM_BYTES]
        if record[-CHECKSUM_BYTES:] != _checksum(path, index, content):
            path.unlink(missing_ok=True)
            raise ShowHarnessError(
                f"The cached features in {path} were damaged, and have been deleted. Add --resume "
                "to encode them again and continue."
            )
        return torch.frombuffer(content, dtype=self._example.dtype).view(self._example.shape)

    @cached_property
    def _example(self) -> Tensor:
        """The features of one picture. Those of every picture have this shape and type."""
        black = np.zeros((self.picture_size, self.picture_size, 3), np.uint8)
        return self._backbone.encode([black])[0].cpu()


def _write_file(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _checksum(path: Path, index: int, content: memoryview) -> bytes:
    """Return a record's checksum. It includes the record's place, to notice a renamed file."""
    place = zlib.crc32(f"{path.name} {index}".encode())
    return zlib.crc32(content, place).to_bytes(CHECKSUM_BYTES)


def _raw_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().flatten().view(torch.uint8).numpy().data
