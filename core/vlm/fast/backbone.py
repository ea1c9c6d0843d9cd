"""The fast path as a `Backbone`, with a subclass for what is special to each family."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import torch
from peft import LoraConfig, PeftModel
from torch import Tensor, nn

from showharness.types import Picture
from showharness.vlm.backbone import AnswerOutputs, Backbone, EncodedPrompt, StemQuery, StemScorer
from showharness.vlm.fast.allocator import keep_freed_memory
from showharness.vlm.fast.attention import Attention, gated_attention, llama_attention
from showharness.vlm.fast.decoder import PackedDecoder
from showharness.vlm.fast.delta_net import gated_delta_net
from showharness.vlm.fast.forward import FastForward, PrefilledPrompt
from showharness.vlm.fast.graphs import CudaGraphRunner
from showharness.vlm.fast.kernels import freeze_linears
from showharness.vlm.fast.lora import FusedLora
from showharness.vlm.fast.vision import QwenVisionTower, SmolVLMVisionTower, VisionTower
from showharness.vlm.tokens import TokenIds


class FastBackbone(Backbone):
    """Runs the weights of a transformers model through our own forward pass."""

    shares_prefix = True
    tower_class: ClassVar[type[VisionTower]]

    def __init__(self, model: Any, processor: Any, picture_size: int) -> None:
        super().__init__(model, processor, picture_size)
        if model.device.type == "cpu":
            keep_freed_memory()
        self.decoder = PackedDecoder(self.language_model, self.attention_of)
        self.forward = FastForward(model, self.decoder, self.positions)
        self.tower_graphs: Callable[[Tensor], Tensor] | None = None
        self._output_weights = lru_cache(maxsize=64)(self._select_output_weights)

    @abstractmethod
    def attention_of(self, layer: Any) -> Attention:
        """Return the function that computes one layer's attention."""

    def positions(self, is_picture: bytes, picture_tokens: int) -> Tensor:
        """Return the position ids of a prompt (see `forward.Positions`)."""
        return torch.arange(len(is_picture))

    @cached_property
    def tower(self) -> VisionTower:
        """The vision tower. It copies weights, so it is built only if pictures are encoded."""
        with torch.no_grad():
            return self.tower_class(self.model, self.picture_size)

    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        """Return what the model's image processor makes of the pictures of one prompt."""
        return dict(self.processor.image_processor(images=[list(pictures)], return_tensors="pt"))

    @torch.no_grad()
    def encode(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the vision tower's output, shaped (pictures, tokens, width).

        While the connector is trained, this is its input instead. That is many times larger, so it
        is rounded to bfloat16.
        """
        pixels = self.pixel_inputs(pictures)["pixel_values"].to(self.model.device, self.model.dtype)
        if self.connector_lora:
            return self.tower.encode_patches(pixels).bfloat16()
        return (self.tower_graphs or self.tower)(pixels)

    def encoder_weights(self) -> list[Tensor]:
        later_weights = set(self.language_model.parameters())
        if self.connector_lora:
            later_weights.update(self.connector_lora.parameters())
        return [w for w in self.model.model.parameters() if w not in later_weights]

    def answer_outputs(
        self, prompts: Sequence[EncodedPrompt], answers: Sequence[TokenIds]
    ) -> AnswerOutputs:
        hidden = self.forward.forward_train(self._connected(prompts), answers)
        return AnswerOutputs(self.model.get_output_embeddings()(hidden), hidden)

    def stem_scorer(self, prompts: Sequence[EncodedPrompt]) -> StemScorer:
        """Run the prompts with the first arm's stems. A later arm continues from the KV caches."""
        prompts = self._connected(prompts)
        prefilled: list[PrefilledPrompt] = []

        def score(queries: Sequence[StemQuery]) -> list[Tensor]:
            if prefilled:
                hidden = self.forward.extend(prefilled, [query.stems for query in queries])
            else:
                hidden, prefilled[:] = self.forward.prefill(prompts, queries[0].stems)
            return [
                states.float() @ self._output_weights(query.tokens).T
                for states, query in zip(hidden, queries, strict=True)
            ]

        return score

    def set_gradient_checkpointing(self, enabled: bool) -> None:
        self.decoder.gradient_checkpointing = enabled

    def freeze(self) -> None:
        super().freeze()
        freeze_linears(self.language_model)
        self.forward = FastForward(self.model, self.decoder, self.positions, frozen=True)
        if self.model.device.type == "cuda":
            self.tower_graphs = CudaGraphRunner(self.tower)

    def add_lora(self, config: LoraConfig) -> PeftModel:
        config._register_custom_module({nn.Linear: FusedLora})
        return super().add_lora(config)

    def _connected(self, prompts: Sequence[EncodedPrompt]) -> Sequence[EncodedPrompt]:
        """Put the prompts' features through the connector, if `encode` has left that out."""
        if not self.connector_lora:
            return prompts
        on_device = [prompt.features.to(self.model.device, non_blocking=True) for prompt in prompts]
        patches = torch.stack(on_device).to(self.model.dtype)  # (prompts, pictures, tokens, ...)
        features = self.tower.connect(patches.flatten(0, 2)).unflatten(0, patches.shape[:3])
        return list(map(EncodedPrompt, (prompt.ids for prompt in prompts), features))

    def _select_output_weights(self, tokens: TokenIds) -> Tensor:
        """Return the output layer's rows for `tokens`, which are a few of a large vocabulary."""
        weights: Tensor = self.model.get_output_embeddings().weight
        return weights.detach()[list(tokens)].float()


class SmolVLMBackbone(FastBackbone):
    """SmolVLM and SmolVLM2."""

    tower_class = SmolVLMVisionTower

    def attention_of(self, layer: Any) -> Attention:
        return partial(llama_attention, layer.self_attn)


class QwenBackbone(FastBackbone):
    """Qwen3.5."""

    tower_class = QwenVisionTower

    def attention_of(self, layer: Any) -> Attention:
        if hasattr(layer, "linear_attn"):
            return partial(gated_delta_net, layer.linear_attn)
        return partial(gated_attention, layer.self_attn)

    def positions(self, is_picture: bytes, picture_tokens: int) -> Tensor:
        """Return position ids shaped (3, tokens): Qwen gives each token a time, row and column."""
        token_types = torch.tensor([list(is_picture)])
        # Each picture is a grid of 1 frame by `side` by `side` patches.
        side = round(picture_tokens**0.5) * self.model.config.vision_config.spatial_merge_size
        grids = torch.tensor([[1, side, side]]).expand(sum(is_picture) // picture_tokens, 3)
        positions: Tensor = self.model.model.get_rope_index(
            token_types * self.image_token, mm_token_type_ids=token_types, image_grid_thw=grids
        )[0]
        return positions[:, 0]


FAST_BACKBONES: dict[tuple[str, str], type[FastBackbone]] = {
    ("qwen3_5", "qwen3_5_text"): QwenBackbone,
    ("idefics3", "llama"): SmolVLMBackbone,
    ("smolvlm", "llama"): SmolVLMBackbone,
}
"""The class for each `model_type` of a whole model and of its language model."""
