"""From pictures to the features that stand in a prompt."""

from collections.abc import Sequence

import torch
from torch import Tensor

from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.graphs import Replayed


class Encoder:
    """For letterboxed pictures of one size. With `live`, a GPU replays the tower as a graph."""

    @torch.no_grad()
    def __init__(self, backbone: Backbone, size: int, live: bool = False) -> None:
        self._backbone, self._tower = backbone, backbone.tower(backbone.model, size)
        on_gpu = backbone.model.device.type == "cuda"
        self.graphs = Replayed(self._tower) if live and on_gpu else None

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Picture]) -> Tensor:
        """Shaped (pictures, tokens, width)."""
        model, pixels = self._backbone.model, self._backbone.pixel_inputs(pictures)["pixel_values"]
        return (self.graphs or self._tower)(pixels.to(model.device, model.dtype))
