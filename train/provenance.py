"""Records what makes an adapter: the software, the device and the time."""

import platform
import time
from importlib.metadata import version

import torch

from showharness.vlm.backbone import Backbone
from showharness.vlm.manifest import Manifest, Provenance
from showharness.vlm.stock import StockBackbone

LIBRARIES = ("showharness", "transformers", "peft", "accelerate", "numpy", "pillow")
"""The packages whose versions can change the weights. torch gives its own, with its build."""


class ProvenanceClock:
    """Counts the time of a run, and writes it into manifests with the rest of the provenance.

    Args:
        backbone: The base model, on its device.
        processes: The number of processes that train.
        started: When this start of the run began, by `time.monotonic`.
        resumed: The manifest of the run that is being resumed, whose time is added.
    """

    def __init__(
        self, backbone: Backbone, processes: int, started: float, resumed: Manifest | None
    ) -> None:
        earlier = resumed.provenance if resumed else None
        self._started = started
        self._at_start = Provenance(
            versions={name: version(name) for name in LIBRARIES}
            | {"torch": str(torch.__version__), "python": platform.python_version()},
            device=_device_name(backbone.model.device),
            precision=str(backbone.model.dtype).removeprefix("torch."),
            fast_path=not isinstance(backbone, StockBackbone),
            processes=processes,
            threads=torch.get_num_threads(),
            resumes=(earlier.resumes if earlier else 0) + bool(resumed),
            seconds=earlier.seconds if earlier else 0,
        )

    def stamp(self, manifest: Manifest) -> Manifest:
        """Return the manifest with the provenance as it is now."""
        seconds = round(self._at_start.seconds + time.monotonic() - self._started, 2)
        provenance = self._at_start.model_copy(update={"seconds": seconds})
        return manifest.model_copy(update={"provenance": provenance})


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"
