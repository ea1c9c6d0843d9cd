"""What training and deciding need of a vision-language model.

There are two implementations, and `loading` chooses one. `stock` runs any image-text model of
transformers. `fast` has our own forward pass, for Qwen3.5 and SmolVLM.

A *stem* is the first few tokens of a possible answer (see `scoring`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from peft import LoraConfig, PeftModel
from peft.tuners import lora
from torch import Tensor, nn

from showharness.types import Picture
from showharness.vlm.families import KNOWN_FAMILIES
from showharness.vlm.tokens import TokenIds


@dataclass(frozen=True)
class EncodedPrompt:
    """A prompt that is ready for the model."""

    ids: TokenIds
    """Its tokens, with the placeholders of each picture."""
    features: Tensor
    """What `Backbone.encode` gave for its pictures, shaped (pictures, ...)."""


class AnswerOutputs(NamedTuple):
    """The model's outputs at some tokens."""

    logits: Tensor
    """Shaped (tokens, vocabulary)."""
    states: Tensor
    """The hidden states that the logits are computed from, shaped (tokens, width)."""


@dataclass(frozen=True)
class StemQuery:
    """Asks for the logits of `tokens`, after each token of each of `stems`."""

    stems: tuple[TokenIds, ...]
    tokens: TokenIds


StemScorer = Callable[[Sequence[StemQuery]], list[Tensor]]
"""Answers one query for each prompt of a batch. It is called once for each arm.

Each result is shaped (stem tokens, len(query.tokens)). In the first call, all the queries are equal
and each result has one more row at its start: the logits right after the prompt.
"""


class Backbone(ABC):
    """A transformers model and its processor, for square pictures of one size.

    Its two operations are `answer_outputs`, for the loss, and `stem_scorer`, for the units' scores.
    """

    shares_prefix: ClassVar[bool]
    """Whether the tokens that all prompts of a batch begin with are computed only once."""
    revision: str | None = None
    """The commit on the Hub that the model was loaded from."""

    def __init__(self, model: Any, processor: Any, picture_size: int) -> None:
        self.model = model
        self.processor = processor
        self.picture_size = picture_size
        self.language_model = model.get_decoder()
        self.image_token: int = model.config.image_token_id
        self.family = KNOWN_FAMILIES.get(model.config.model_type)
        if self.family:
            self.family.fix_picture_size(processor, model.config, picture_size)

    @abstractmethod
    def encode(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the pictures' features, shaped (pictures, ...). Training does not change them."""

    @abstractmethod
    def encoder_weights(self) -> list[Tensor]:
        """Return the weights that the result of `encode` depends on."""

    @abstractmethod
    def answer_outputs(
        self, prompts: Sequence[EncodedPrompt], answers: Sequence[TokenIds]
    ) -> AnswerOutputs:
        """Return what the model computes to predict each token of each answer."""

    @abstractmethod
    def stem_scorer(self, prompts: Sequence[EncodedPrompt]) -> StemScorer:
        """Return a function that gives the logits along possible answers to these prompts."""

    @abstractmethod
    def set_gradient_checkpointing(self, enabled: bool) -> None:
        """Choose whether the backward pass computes each layer again, to save memory."""

    def freeze(self) -> None:
        """Prepare the model for deciding. It cannot be trained or saved afterwards."""
        self.model.eval()

    def add_lora(self, config: LoraConfig) -> PeftModel:
        """Add LoRA layers to `model` in place, and return PEFT's wrapper, which saves them."""
        config.base_model_name_or_path = self.model.name_or_path
        return PeftModel(self.model, config)

    @property
    def connector_lora(self) -> lora.Linear | None:
        """The LoRA layer on the connector (see `ModelFamily.connector_layer`), if there is one."""
        layer = self.family and self.model.get_submodule(self.family.connector_layer)
        return layer if isinstance(layer, lora.Linear) else None

    def lora_targets(self) -> list[str]:
        """Return the names of the language model's linear layers, which LoRA always adapts."""
        linears = {m for m in self.language_model.modules() if isinstance(m, nn.Linear)}
        return [name for name, module in self.model.named_modules() if module in linears]

    def next_layer_names(self) -> list[str]:
        """Return, for each stack of layers, the name that one more layer would have.

        In a shortened model, these are the first layers that were left out.
        """
        return [
            f"{name}.{len(module)}"
            for name, module in self.model.named_modules()
            if isinstance(module, nn.ModuleList)
        ]
