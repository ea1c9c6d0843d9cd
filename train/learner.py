"""The model under training: LoRA on the language layers, and the loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, PeftModel
from torch import Tensor, nn

from showharness.train.fused import FusedLora
from showharness.vlm.backbone import Backbone
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.tokens import Ids


@dataclass(frozen=True)
class Sample:
    prompt: Prompt
    answer: Ids


def lora_config(backbone: Backbone, rank: int, dropout: float) -> LoraConfig:
    return LoraConfig(
        r=rank, lora_alpha=2 * rank, lora_dropout=dropout, target_modules=backbone.lora_targets()
    )


class Learner(nn.Module):
    """LoRA's own weights stay in float32, whatever the base model's precision."""

    def __init__(self, backbone: Backbone, config: LoraConfig) -> None:
        super().__init__()
        config._register_custom_module({nn.Linear: FusedLora})
        config.base_model_name_or_path = backbone.model.name_or_path
        self.backbone, self.peft = backbone, PeftModel(backbone.model, config)
        self.size = sum(weight.numel() for weight in self.trainable())
        self.fast = FastForward(backbone)

    def refuse_deeper_models(self) -> None:
        """For an adapter of a shortened model, which would answer wrongly on the whole one.

        Its configuration gets the first layers that were left out as targets. They match nothing
        in the shortened model. In a deeper one PEFT raises, as it cannot adapt a whole layer.
        """
        config: Any = self.peft.active_peft_config
        config.target_modules = {*config.target_modules, *self.backbone.next_layers()}

    def trainable(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def forward(self, samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
        """Cross-entropy summed over the answers' tokens, and how many answers are wholly right."""
        answers = [sample.answer for sample in samples]
        pairs = [(token, row) for row, answer in enumerate(answers) for token in answer]
        targets, rows = torch.tensor(pairs, device=self.backbone.model.device).unbind(1)
        hidden = self.fast.teach([sample.prompt for sample in samples], answers)
        logits = self.backbone.model.get_output_embeddings()(hidden).float()
        misses = rows.new_zeros(len(answers)).index_add(0, rows, (logits.argmax(1) != targets) * 1)
        return nn.functional.cross_entropy(logits, targets, reduction="sum"), (misses == 0).sum()
