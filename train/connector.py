"""LoRA on the connector, which turns each square of a picture's patches into one token.

An ordinary LoRA would have to learn what an object looks like once for each patch of the square,
and a few hundred layouts are too few for that. So LoRA's first matrix is kept in a shared form:
each of its *detectors* is applied to every patch alike. The results are summed with four sets of
weights (1, x, y and xy), which tell how much of a thing is in the square, and where.

The matrix keeps its usual shape, so PEFT saves and loads it as any other.
"""

import torch
from torch import Tensor

from showharness.vlm.backbone import Backbone

DETECTORS = 16
PATCH_WEIGHTINGS = 4
CONNECTOR_RANK = DETECTORS * PATCH_WEIGHTINGS
CONNECTOR_ALPHA = 20
"""It is low, because this layer has many more inputs than the language model's layers have."""
DETECTOR_START_STD = 0.2
"""The standard deviation of a detector's first weights."""


def share_across_patches(backbone: Backbone) -> None:
    """Put the connector's first LoRA matrix, and each of its gradients, in the shared form.

    Muon's updates then have that form too. AdamW's have it only roughly.
    """
    assert backbone.family and backbone.connector_lora
    (matrix,) = backbone.connector_lora.lora_A.parameters()
    weightings = _weightings(backbone.family.patches_per_token(backbone.model.config)).to(matrix)
    patches = weightings.shape[1]

    def spread(detectors: Tensor) -> Tensor:
        return torch.kron(weightings, detectors)  # (weightings * detectors, patches * vision width)

    def share(gradient: Tensor) -> Tensor:
        grid = gradient.view(PATCH_WEIGHTINGS, DETECTORS, patches, -1)
        return spread(torch.einsum("wp,wdpv->dv", weightings, grid).contiguous() / PATCH_WEIGHTINGS)

    detectors = DETECTOR_START_STD * torch.randn(DETECTORS, matrix.shape[1] // patches)
    matrix.detach().copy_(spread(detectors.to(matrix)))
    matrix.register_hook(share)


def _weightings(side: int) -> Tensor:
    """Return the weights 1, x, y and xy of a square's patches, as four orthonormal rows."""
    line = torch.stack([torch.ones(side), torch.linspace(-1, 1, side)])
    return torch.nn.functional.normalize(torch.kron(line, line))
