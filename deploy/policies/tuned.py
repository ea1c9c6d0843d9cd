"""A tuned model as a policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from peft import PeftModel
from safetensors import SafetensorError

from showharness.errors import ShowHarnessError, reason
from showharness.types import Decision, Observation
from showharness.units import Action, Unit
from showharness.vlm.backbone import Backbone
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.loading import default_device, load_backbone
from showharness.vlm.manifest import Manifest
from showharness.vlm.prompt import PromptSpec
from showharness.vlm.scoring import score_next_arm
from showharness.vlm.tokens import Tokens


class Tuned:
    """Takes the likeliest legal unit for each arm in turn."""

    def __init__(self, backbone: Backbone, spec: PromptSpec) -> None:
        backbone.model.eval()
        self._backbone, self._spec = backbone, spec
        self._tokens = Tokens(backbone.processor.tokenizer, spec)
        self._forward = FastForward(backbone, frozen=True)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        device = default_device()
        backbone = load_backbone(manifest.base_model, device, manifest.prompt.picture_size)
        try:
            PeftModel.from_pretrained(backbone.model, str(folder)).merge_and_unload()
        except (SafetensorError, ValueError, RuntimeError) as error:
            raise ShowHarnessError(
                f"Cannot load the adapter {folder} onto {manifest.base_model}: {reason(error)}. "
                "Copy the adapter again, or train it again."
            ) from error
        return cls(backbone, manifest.prompt)

    def decide(self, batch: Sequence[Observation]) -> list[Decision]:
        pictures = [picture for seen in batch for picture in self._spec.pictures(seen)]
        features = self._backbone.encode(pictures).split(len(self._spec.cameras))
        prompts = [Prompt(self._tokens.prompt(s), f) for s, f in zip(batch, features, strict=True)]
        actions: list[Action] = [() for _ in batch]
        scores: list[tuple[dict[Unit, float], ...]] = [() for _ in batch]
        for _ in batch[0].arm_states:
            for i, arm in enumerate(score_next_arm(self._forward, self._tokens, prompts, actions)):
                actions[i] += (max(arm, key=arm.__getitem__),)
                scores[i] += (arm,)
        return [Decision(a, probabilities=s) for a, s in zip(actions, scores, strict=True)]
