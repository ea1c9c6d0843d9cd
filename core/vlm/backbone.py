"""The little that differs between model families."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from showharness.types import Picture, Setup
from showharness.vlm.prompt import PromptSpec, request_text


class Backbone(ABC):
    """A transformers model and its processor. PEFT adds its layers to `model` in place."""

    picture_step: ClassVar[int]
    """Pixels to a token, along each side."""
    answer_lead: ClassVar[str]
    answer_end: ClassVar[str]

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.language_model = model.get_decoder()
        self.image_token: int = model.config.image_token_id

    @staticmethod
    @abstractmethod
    def pixels_per_token(config: Any) -> int:
        """What a model's configuration makes of `picture_step`."""

    @abstractmethod
    def picture_markup(self, tokens: int) -> str: ...

    @abstractmethod
    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        """The model's picture arguments, with no resizing and no tiling."""

    def positions(self, ids: Tensor, picture_tokens: int) -> Tensor:
        """Position ids, shaped (..., batch, length)."""
        return torch.arange(ids.shape[1]).expand_as(ids)

    @torch.no_grad()
    def encode(self, pictures: Sequence[Picture]) -> Tensor:
        """The frozen vision tower's features: (pictures, tokens, width)."""
        inputs = {k: v.to(self.model.device) for k, v in self.pixel_inputs(pictures).items()}
        features = self.model.model.get_image_features(**inputs, return_dict=True).pooler_output
        joined = torch.cat(tuple(features)).to(self.model.dtype)
        return joined.reshape(len(pictures), -1, joined.shape[-1])

    def lora_targets(self) -> list[str]:
        """Every linear layer of the language model, those of linear attention included."""
        inside = {m for m in self.language_model.modules() if isinstance(m, nn.Linear)}
        return [name for name, module in self.model.named_modules() if module in inside]

    def prompt_spec(
        self, setup: Setup, picture_size: int, history: int, conventions: bool
    ) -> PromptSpec:
        content = [{"type": "text", "text": request_text(setup.arms, history, conventions)}]
        template = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        return PromptSpec(
            template=template,
            picture=self.picture_markup((picture_size // self.picture_step) ** 2),
            answer_lead=self.answer_lead,
            answer_end=self.answer_end,
            cameras=setup.cameras,
            picture_size=picture_size,
            history=history,
        )


class SmolVLM(Backbone):
    picture_step = 64
    answer_lead = " "
    answer_end = "<end_of_utterance>"

    @staticmethod
    def pixels_per_token(config: Any) -> int:
        return int(config.vision_config.patch_size * config.scale_factor)

    def picture_markup(self, tokens: int) -> str:
        return f"<fake_token_around_image><global-img>{'<image>' * tokens}<fake_token_around_image>"

    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        inputs = self.processor.image_processor(
            images=[list(pictures)],
            do_resize=False,
            do_image_splitting=False,
            max_image_size={"longest_edge": len(pictures[0])},
            return_tensors="pt",
        )
        return {"pixel_values": inputs["pixel_values"]}


class Qwen(Backbone):
    picture_step = 32
    answer_lead = ""
    answer_end = "<|im_end|>"

    @staticmethod
    def pixels_per_token(config: Any) -> int:
        return int(config.vision_config.patch_size * config.vision_config.spatial_merge_size)

    def picture_markup(self, tokens: int) -> str:
        return f"<|vision_start|>{'<|image_pad|>' * tokens}<|vision_end|>"

    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        inputs = self.processor.image_processor(
            images=list(pictures), do_resize=False, return_tensors="pt"
        )
        return {name: inputs[name] for name in ("pixel_values", "image_grid_thw")}

    def positions(self, ids: Tensor, picture_tokens: int) -> Tensor:
        """Three to a token: time, row and column."""
        is_picture = ids == self.image_token
        side = round(picture_tokens**0.5) * self.model.config.vision_config.spatial_merge_size
        grids = torch.tensor([[1, side, side]]).expand(int(is_picture.sum()) // picture_tokens, 3)
        positions: Tensor = self.model.model.get_rope_index(
            ids, mm_token_type_ids=is_picture.int(), image_grid_thw=grids
        )[0]
        return positions


FAMILIES: dict[str, type[Backbone]] = {"qwen3_5": Qwen, "idefics3": SmolVLM}
"""By the `model_type` of their configuration."""
