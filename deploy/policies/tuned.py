"""A tuned model as a policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from showharness.types import Decision, Observation
from showharness.vlm.adapter import load_merged
from showharness.vlm.backbone import Backbone
from showharness.vlm.encoder import Encoder
from showharness.vlm.forward import Prompt
from showharness.vlm.kernels import freeze_linears
from showharness.vlm.loading import default_device
from showharness.vlm.manifest import Manifest
from showharness.vlm.prompt import PromptSpec
from showharness.vlm.scoring import Chooser
from showharness.vlm.tokens import Tokens


class Tuned:
    """It takes over a backbone with merged weights, which is of no other use afterwards."""

    def __init__(self, backbone: Backbone, spec: PromptSpec, arms: int) -> None:
        freeze_linears(backbone.language_model.eval())
        self._spec, self._tokens = spec, Tokens(backbone.processor.tokenizer, spec)
        self.encode = Encoder(backbone, spec.picture_size, live=True)
        self.choose = Chooser(backbone, self._tokens, arms, frozen=True)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        return cls(load_merged(folder, manifest, default_device()), manifest.prompt, manifest.arms)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        pictures = [picture for seen in batch for picture in self._spec.pictures(seen)]
        features = self.encode(pictures).split(len(self._spec.cameras))
        return self.choose([*map(Prompt, map(self._tokens.prompt, batch), features)])
