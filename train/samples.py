"""Steps as the model learns them. They stay on disk, so that memory does not grow with the data."""

import hashlib
import json
import tempfile
import threading
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from showharness.data.schema import Pictures, Step, png
from showharness.train.augment import augmented
from showharness.train.feature_cache import FeatureCache, read_features
from showharness.train.learner import Sample
from showharness.types import Picture
from showharness.units import Action, Unit
from showharness.vlm.forward import Prompt
from showharness.vlm.prompt import letterbox
from showharness.vlm.tokens import Tokens

BLOCK = 64
"""The most steps that one file of features holds."""


@dataclass(frozen=True)
class Shots:
    """One camera's pictures of some steps, as recorded or in an augmented variant."""

    path: Path
    camera: str
    files: Sequence[bytes]
    variant: int

    def decode(self, size: int) -> list[Picture]:
        return [letterbox(self._varied(file), size) for file in self.files]

    def _varied(self, file: bytes) -> Picture:
        picture = Pictures({self.camera: file})[self.camera]
        if not self.variant:
            return picture
        dice = np.random.default_rng([self.variant, *hashlib.sha256(file).digest()])
        return augmented(picture, dice)


class Samples:
    """`add` names the pictures to encode, and `draw` needs that done."""

    def __init__(
        self, tokens: Tokens, cache: FeatureCache, augment: int = 0, camera_dropout: float = 0
    ) -> None:
        self._tokens, self._variants, self._camera_dropout = tokens, 1 + augment, camera_dropout
        self._rows = tempfile.TemporaryFile(dir=cache.folder)  # noqa: SIM115 - see `close`
        self._lock, self._starts = threading.Lock(), array("Q")
        self.is_correction, self.digest = array("B"), hashlib.sha256()
        self.black = _shots(cache, "", [png(np.zeros((1, 1, 3), np.uint8))], 0)

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, steps: Sequence[Step], cache: FeatureCache) -> Iterator[Shots]:
        for start in range(0, len(steps), BLOCK):
            block, cameras = steps[start : start + BLOCK], []
            for camera in self._tokens.spec.cameras:
                files = [step.observation.images.files[camera] for step in block]  # type: ignore[attr-defined]
                variants = [_shots(cache, camera, files, n) for n in range(self._variants)]
                cameras.append([shots.path.name for shots in variants])
                yield from variants
            for place, step in enumerate(block):
                self._append(step, place, cameras)

    def draw(self, number: int, dice: np.random.Generator | None = None) -> Sample:
        """As recorded or, with `dice`, augmented and perhaps with one camera black."""
        (ids, answer, _), place, cameras = self._row(number)
        names = [variants[dice.integers(len(variants)) if dice else 0] for variants in cameras]
        features = [read_features(self.black.path.with_name(name), place) for name in names]
        if dice and dice.random() < self._camera_dropout:
            features[dice.integers(len(features))] = read_features(self.black.path, 0)
        stacked = torch.stack(features)
        prompt = Prompt(tuple(ids), stacked.pin_memory() if torch.cuda.is_available() else stacked)
        return Sample(prompt, tuple(answer))

    def label(self, number: int) -> Action:
        return tuple(map(Unit, self._row(number)[0][2]))

    def close(self) -> None:
        self._rows.close()

    def _append(self, step: Step, place: int, cameras: list[list[str]]) -> None:
        text = self._tokens.prompt(step.observation), self._tokens.answer(step.action), step.action
        self.digest.update(repr(text[:2]).encode())
        self._starts.append(self._rows.tell())
        self._rows.write(json.dumps([text, place, cameras]).encode() + b"\n")
        self.is_correction.append(step.source == "intervention")

    def _row(
        self, number: int
    ) -> tuple[tuple[list[int], list[int], list[str]], int, list[list[str]]]:
        with self._lock:
            self._rows.seek(self._starts[number])
            return json.loads(self._rows.readline())  # type: ignore[no-any-return]


def _shots(cache: FeatureCache, camera: str, files: Sequence[bytes], variant: int) -> Shots:
    return Shots(cache.path([str(variant).encode(), *files]), camera, files, variant)
