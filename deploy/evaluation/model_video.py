"""Writes a video of the pictures that a model was given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from showharness.data.video import VideoWriter
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policies.hosted import HostedPolicy
from showharness.types import Observation, Picture
from showharness.vlm.manifest import Manifest


def takes_prepared_pictures(loaded: LoadedPolicy) -> bool:
    """Return whether the policy is a tuned or a hosted model, whose pictures we prepare."""
    return bool(loaded.manifest) or isinstance(loaded.policy, HostedPolicy)


class ModelVideo(VideoWriter):
    """A video with one frame for each decision. The cameras are side by side, at the model's size.

    Args:
        manifest: The manifest of a tuned model, or None for a hosted model.
    """

    def __init__(self, path: Path, manifest: Manifest | None) -> None:
        super().__init__(path)
        self._manifest = manifest

    def add_observation(self, observation: Observation) -> None:
        """Add the frame of an observation that the plugins have passed on."""
        if self._manifest:
            pictures = self._manifest.prompt.pictures(observation)
        else:
            from showharness.deploy.hosted.client import scale_down  # importing `openai` is slow

            pictures = [np.array(scale_down(picture)) for picture in observation.images.values()]
        self.add(_side_by_side(pictures))


def _side_by_side(pictures: Sequence[Picture]) -> Image.Image:
    """Join pictures on black, in a frame whose sides are even, as H.264 requires."""
    width = sum(picture.shape[1] for picture in pictures)
    height = max((picture.shape[0] for picture in pictures), default=0)
    frame = Image.new("RGB", (max(2, width + width % 2), max(2, height + height % 2)))
    left = 0
    for picture in pictures:
        frame.paste(Image.fromarray(picture), (left, 0))
        left += picture.shape[1]
    return frame
