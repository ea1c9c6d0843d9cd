"""The model that is trained: a frozen base model with LoRA layers, and the loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import torch
from peft import LoraConfig
from torch import Tensor, nn

from showharness.errors import ShowHarnessError
from showharness.train.auxiliary_loss import auxiliary_loss
from showharness.train.connector import CONNECTOR_ALPHA, CONNECTOR_RANK, share_across_patches
from showharness.vlm.backbone import Backbone, EncodedPrompt
from showharness.vlm.tokens import TokenIds


@dataclass(frozen=True)
class TrainingSample:
    """One recorded step: the prompt that the model reads, and the tokens that it should answer."""

    prompt: EncodedPrompt
    answer: TokenIds
    auxiliary_target: Tensor | None = None
    """See `auxiliary_loss.py`. Either all samples of a batch have one, or none has."""


class BatchLoss(NamedTuple):
    """The sums over some samples."""

    cross_entropy: Tensor
    """Summed over all answer tokens."""
    right_answers: Tensor
    """An answer is right only if each of its tokens is the most likely one."""
    auxiliary: Tensor
    """Each sample's auxiliary loss counts once for each token of its answer."""


def lora_config(
    backbone: Backbone, rank: int, dropout: float, connector: bool = False
) -> LoraConfig:
    """Return PEFT's configuration for LoRA on every linear layer of the language model.

    With `connector`, the connector gets a LoRA too (see `connector.py`).
    """
    connector_layers = []
    if connector:
        if backbone.family is None:
            raise ShowHarnessError(
                "The connector can be trained only in Qwen3.5 and SmolVLM. Leave out --connector."
            )
        connector_layers.append(backbone.family.connector_layer)
    return LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        lora_dropout=dropout,
        target_modules=backbone.lora_targets() + connector_layers,
        rank_pattern=dict.fromkeys(connector_layers, CONNECTOR_RANK),
        alpha_pattern=dict.fromkeys(connector_layers, CONNECTOR_ALPHA),
    )


class LoraModel(nn.Module):
    """A base model with LoRA layers. Calling it on samples gives their loss.

    LoRA's weights stay in float32, whatever the precision of the base model.
    """

    def __init__(self, backbone: Backbone, config: LoraConfig) -> None:
        super().__init__()
        self.backbone = backbone
        self.peft = backbone.add_lora(config)
        if backbone.connector_lora:
            backbone.connector_lora.eval()  # it has no dropout
            share_across_patches(backbone)
        self.trainable_count = sum(weight.numel() for weight in self.trainable_parameters())

    def train(self, mode: bool = True) -> Self:
        """Turn dropout on or off in the language model."""
        self.backbone.language_model.train(mode)
        return self

    def refuse_deeper_models(self) -> None:
        """Make PEFT refuse to load this adapter on a model with more layers.

        An adapter for a shortened model would answer wrongly on the whole model. So the first
        layers that were left out are added to the adapter's `target_modules`. Those names match
        nothing in the shortened model. In a deeper model they do match, and PEFT raises an error,
        because it cannot adapt a whole layer.
        """
        config: Any = self.peft.active_peft_config
        config.target_modules = {*config.target_modules, *self.backbone.next_layer_names()}

    def trainable_parameters(self) -> list[nn.Parameter]:
        """Return LoRA's matrices."""
        return [weight for weight in self.parameters() if weight.requires_grad]

    def forward(self, samples: Sequence[TrainingSample]) -> BatchLoss:
        """Return the samples' losses, and the number of right answers."""
        prompts = [sample.prompt for sample in samples]
        answers = [sample.answer for sample in samples]
        # For each answer token of the batch: its id, and the index of its sample.
        pairs = [(token, index) for index, answer in enumerate(answers) for token in answer]
        targets, sample_indices = torch.tensor(pairs, device=self.backbone.model.device).unbind(1)

        logits, states = self.backbone.answer_outputs(prompts, answers)
        loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum")

        is_wrong = (logits.argmax(1) != targets).long()  # (answer tokens,)
        mistakes = is_wrong.new_zeros(len(samples)).index_add(0, sample_indices, is_wrong)
        return BatchLoss(loss, (mistakes == 0).sum(), _summed_auxiliary_loss(samples, states))


def _summed_auxiliary_loss(samples: Sequence[TrainingSample], states: Tensor) -> Tensor:
    """Return `BatchLoss.auxiliary`, given the hidden state before each answer token."""
    targets = [sample.auxiliary_target for sample in samples if sample.auxiliary_target is not None]
    if not targets:
        return states.new_zeros((), dtype=torch.float32)
    lengths = [len(sample.answer) for sample in samples]
    first_tokens = list(accumulate(lengths[:-1], initial=0))
    losses = auxiliary_loss(states[first_tokens], torch.stack(targets).to(states.device))
    return losses @ losses.new_tensor(lengths)
