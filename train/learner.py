"""The model under training: LoRA on the language layers, and the loss."""

from collections.abc import Sequence

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn

from showharness.vlm.backbone import Backbone
from showharness.vlm.forward import FastForward, Prompt
from showharness.vlm.tokens import Ids


class Learner(nn.Module):
    def __init__(self, backbone: Backbone, rank: int, dropout: float) -> None:
        super().__init__()
        config = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            lora_dropout=dropout,
            target_modules=backbone.lora_targets(),
        )
        self.peft = get_peft_model(backbone.model, config)
        self.size = sum(weight.numel() for weight in self.trainable())
        self._fast = FastForward(backbone)

    def trainable(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def forward(self, prompts: Sequence[Prompt], answers: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Cross-entropy summed over the answers' tokens, and how many answers are wholly right."""
        half = self.peft.dtype == torch.bfloat16  # LoRA's own weights stay in float32
        with (
            torch.autocast(self.peft.device.type, torch.bfloat16, enabled=half),
            disable_input_dtype_casting(self.peft, active=half),
        ):
            logits = torch.cat(tuple(self._fast.logits(prompts, [a[:-1] for a in answers])))
        targets = torch.tensor(sum(answers, ()), device=logits.device)
        hits = (logits.argmax(dim=-1) == targets).split([len(answer) for answer in answers])
        right = torch.stack([hit.all() for hit in hits]).sum()
        return nn.functional.cross_entropy(logits, targets, reduction="sum"), right
