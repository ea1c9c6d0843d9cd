"""Stores recorded steps as samples. They stay on disk, so memory does not grow with the data.

A picture's *features* are the vision tower's output for it. `feature_cache.py` stores them on disk.
"""

import hashlib
import json
import math
import tempfile
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from showharness.data.pictures import encode_png
from showharness.data.schema import Step, picture_files
from showharness.train.auxiliary_loss import InstructionCodes, auxiliary_target
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.inputs.hindsight import Hindsight
from showharness.train.inputs.image_block import ImageBlock
from showharness.train.inputs.mirror import mirror_action, mirror_words
from showharness.train.lora_model import TrainingSample
from showharness.types import Observation
from showharness.units import Action, Unit
from showharness.vlm.backbone import EncodedPrompt
from showharness.vlm.tokens import PromptTokenizer, TokenIds, common_length

STEPS_PER_BLOCK = 64
"""The most steps whose features share one file of the cache."""


class _SampleSide(NamedTuple):
    """A sample as it was recorded, or its mirror image."""

    prompt: Sequence[int]
    answers: Sequence[Sequence[int]]
    """The recorded action, and then the other labels of its `Hindsight`."""
    feature_files: list[list[str]]
    """For each camera, the name of the cache file of each variant."""


class _SampleRow(NamedTuple):
    """One sample, as a line of JSON in the store's temporary file."""

    sides: Sequence[_SampleSide]
    action: Sequence[str]
    shares: Sequence[float]
    """The share of the draws that each answer gets."""
    index_in_block: int
    instruction: str
    offsets: Sequence[Sequence[float]] | None
    """See `Hindsight.offsets`. It is None if there is no hindsight."""


class SampleStore:
    """Tokenised samples, whose pictures' features are in the feature cache.

    Before calling `read`, write `black_block` and each block that `add` yields to the cache.

    Args:
        tokens: Turns a step into the tokens of its prompt and its answer.
        cache: The feature cache.
        augment: The number of augmented variants of each picture.
        camera_dropout: The share of samples in which one camera's picture is black.
        mirror: Whether each sample also has a mirror image.
    """

    def __init__(
        self,
        tokens: PromptTokenizer,
        cache: FeatureCache,
        augment: int = 0,
        camera_dropout: float = 0,
        mirror: bool = False,
    ) -> None:
        self._tokens = tokens
        self._cache = cache
        self._variant_count = 1 + augment
        self._camera_dropout = camera_dropout
        self._is_mirrored = (False, True) if mirror else (False,)
        self._instructions: set[str] = set()
        self._rows = tempfile.TemporaryFile(dir=cache.folder)  # noqa: SIM115 - see `close`
        self._row_offsets = array("Q")  # unsigned 64-bit integers
        self._lock = threading.Lock()  # the training loop reads ahead on another thread
        self.is_correction = array("B")  # one byte for each sample
        """For each sample, whether it is an operator's correction."""
        self.repeats = array("B")
        """For each sample, how often it is drawn, against once for an ordinary sample."""
        self.common_start: TokenIds = ()
        """The tokens that every prompt begins with."""
        self.longest = 0
        """The most tokens in a sample, prompt and answer together."""
        self.digest = hashlib.sha256()
        """A hash of every prompt and answer."""
        self.black_block = self._block("", [encode_png(np.zeros((1, 1, 3), np.uint8))], 0, False)
        """The one black picture that camera dropout uses."""

    def __len__(self) -> int:
        return len(self._row_offsets)

    def add(
        self, steps: Sequence[Step], hindsight: Sequence[Hindsight] = ()
    ) -> Iterator[ImageBlock]:
        """Add a sample for each step, and yield the blocks of pictures that the samples need.

        This is a generator, so the samples are added only while the caller iterates over it.

        Args:
            hindsight: What is known of each step from the rest of its episode, if that is used.
        """
        if not steps:
            return
        # The blocks are about equally long, because augmentation finds the background in each.
        length = math.ceil(len(steps) / math.ceil(len(steps) / STEPS_PER_BLOCK))
        for start in range(0, len(steps), length):
            block_steps = steps[start : start + length]
            pictures = {
                camera: [picture_files(step)[camera] for step in block_steps]
                for camera in self._tokens.spec.cameras
            }
            blocks = [self._blocks(pictures, mirrored) for mirrored in self._is_mirrored]
            for side in blocks:
                yield from chain(*side)
            files = [[[block.path.name for block in row] for row in side] for side in blocks]
            for index, step in enumerate(block_steps):
                self._append(step, hindsight[start + index] if hindsight else None, index, files)

    def read(
        self, index: int, rng: np.random.Generator | None = None, augment: bool = True
    ) -> TrainingSample:
        """Return a sample as recorded or, given `rng`, with its random changes.

        Without `augment`, the changes do not include the augmented variants of its pictures.
        """
        row = self._read_row(index)
        mirrored = bool(rng and len(row.sides) == 2 and rng.integers(2))
        side = _SampleSide(*row.sides[mirrored])
        features = []
        for variant_files in side.feature_files:
            variant = rng.integers(len(variant_files)) if rng and augment else 0
            path = self._cache.folder / variant_files[variant]
            features.append(self._cache.read(path, row.index_in_block))
        if rng and rng.random() < self._camera_dropout:
            features[rng.integers(len(features))] = self._cache.read(self.black_block.path, 0)
        stacked = torch.stack(features)  # (cameras, ...)
        if torch.cuda.is_available():
            stacked = stacked.pin_memory()  # for a faster copy to the GPU
        target = None
        if row.offsets:
            offsets = np.multiply(row.offsets, (1, -1 if mirrored else 1, 1))
            target = auxiliary_target(offsets, self._codes(row.instruction))
        answer = side.answers[rng.choice(len(row.shares), p=row.shares) if rng else 0]
        return TrainingSample(EncodedPrompt(tuple(side.prompt), stacked), tuple(answer), target)

    def label(self, index: int) -> Action:
        """Return the action that a sample teaches."""
        return tuple(map(Unit, self._read_row(index).action))

    def close(self) -> None:
        """Delete the temporary file that holds the samples."""
        self._rows.close()

    @cached_property
    def _codes(self) -> InstructionCodes:
        return InstructionCodes(self._instructions)

    def _blocks(self, pictures: dict[str, list[bytes]], mirrored: bool) -> list[list[ImageBlock]]:
        """Return, for each camera, the block of each variant."""
        return [
            [self._block(camera, files, n, mirrored) for n in range(self._variant_count)]
            for camera, files in pictures.items()
        ]

    def _block(
        self, camera: str, files: Sequence[bytes], variant: int, mirrored: bool
    ) -> ImageBlock:
        name = f"variant {variant}" if variant else "0"
        path = self._cache.path(
            [f"{name} mirrored".encode() if mirrored else name.encode(), *files]
        )
        return ImageBlock(path, camera, files, variant, mirrored)

    def _append(
        self,
        step: Step,
        hindsight: Hindsight | None,
        index_in_block: int,
        feature_files: list[list[list[str]]],
    ) -> None:
        observation = step.observation
        labels = {step.action: 0.0} | (hindsight.labels if hindsight else {step.action: 1})
        sides = [self._tokenise(observation, labels, feature_files[0])]
        if len(feature_files) == 2:
            mirrored = map(mirror_action, labels)
            sides.append(self._tokenise(mirror_words(observation), mirrored, feature_files[1]))
        instruction = f"{observation.task} {observation.subtask}"
        self._instructions.add(instruction)
        offsets = hindsight.offsets.tolist() if hindsight else None
        row = _SampleRow(
            sides, step.action, [*labels.values()], index_in_block, instruction, offsets
        )
        self._row_offsets.append(self._rows.tell())
        self._rows.write(json.dumps(row).encode() + b"\n")
        self.is_correction.append(step.source == "intervention")
        self.repeats.append(hindsight.repeats if hindsight else 1)

    def _tokenise(
        self, observation: Observation, labels: Iterable[Action], feature_files: list[list[str]]
    ) -> _SampleSide:
        """Tokenise one side of a sample, and add it to the store's hash and lengths."""
        prompt = self._tokens.encode_prompt(observation)
        answers = [self._tokens.encode_answer(action) for action in labels]
        self.digest.update(repr((prompt, *answers)).encode())
        shared = common_length(self.common_start, prompt) if self.longest else len(prompt)
        self.common_start = prompt[:shared]
        self.longest = max(self.longest, len(prompt) + max(map(len, answers)))
        return _SampleSide(prompt, answers, feature_files)

    def _read_row(self, index: int) -> _SampleRow:
        with self._lock:
            self._rows.seek(self._row_offsets[index])
            return _SampleRow(*json.loads(self._rows.readline()))
