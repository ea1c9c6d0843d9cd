"""Turns pictures into the features that replace a prompt's placeholder tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from showharness.types import Picture
from showharness.vlm.backbone import Backbone
from showharness.vlm.fast.graphs import CudaGraphRunner


class VisionEncoder:
    """Runs a model's frozen vision tower on square pictures of one size."""

    @torch.no_grad()
    def __init__(self, backbone: Backbone, size: int, use_cuda_graphs: bool = False) -> None:
        """Prepare the tower.

        Args:
            backbone: The model.
            size: The side of each picture, in pixels.
            use_cuda_graphs: Whether a GPU replays the tower as a CUDA graph. This saves time
                when every call has the same small number of pictures, such as when a policy runs.
        """
        self._backbone = backbone
        self._tower = backbone.tower_class(backbone.model, size)
        on_gpu = backbone.model.device.type == "cuda"
        self.graphs = CudaGraphRunner(self._tower) if use_cuda_graphs and on_gpu else None

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the pictures' features, shaped (pictures, tokens, width)."""
        model = self._backbone.model
        pixels = self._backbone.pixel_inputs(pictures)["pixel_values"]
        tower = self.graphs or self._tower
        return tower(pixels.to(model.device, model.dtype))
