"""The little that differs between model families."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers.image_utils import SizeDict

from showharness.types import Picture, Setup
from showharness.vlm import mixers
from showharness.vlm.prompt import WORDS, PromptSpec, request_text
from showharness.vlm.vision import QwenTower, SmolTower, Tower


class Backbone(ABC):
    """A transformers model and its processor. PEFT adds its layers to `model` in place."""

    picture_step: ClassVar[int]
    """Pixels to a token, along each side."""
    answer_lead: ClassVar[str]
    answer_end: ClassVar[str]
    tower: ClassVar[type[Tower]]
    vision_depth: ClassVar[str]
    """What the configuration calls the tower's number of layers."""
    revision: str | None = None
    """The commit on the Hub that it was loaded from."""

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.language_model = model.get_decoder()
        self.image_token: int = model.config.image_token_id

    @staticmethod
    @abstractmethod
    def pixels_per_token(config: Any) -> int:
        """What a model's configuration makes of `picture_step`."""

    @staticmethod
    @abstractmethod
    def picture_markup(tokens: int) -> str: ...

    def bare_picture(self, tokens: int) -> str:
        """With no more markup than the model needs."""
        return self.picture_markup(tokens)

    @abstractmethod
    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        """The model's picture arguments, with no resizing and no tiling."""

    @abstractmethod
    def fix_picture_size(self, size: int) -> None:
        """Have the stock processor take pictures of this size as they are."""

    @abstractmethod
    def mixer(self, layer: Any) -> mixers.Mixer: ...

    def positions(self, is_picture: bytes, picture_tokens: int) -> Tensor:
        """Position ids, shaped (..., tokens), given a byte for each token."""
        return torch.arange(len(is_picture))

    def lora_targets(self) -> list[str]:
        """Every linear layer of the language model, those of linear attention included."""
        inside = {m for m in self.language_model.modules() if isinstance(m, nn.Linear)}
        return [name for name, module in self.model.named_modules() if module in inside]

    def next_layers(self) -> list[str]:
        """The names of the layers that would follow the last of each stack in a deeper model."""
        stacks = ((n, m) for n, m in self.model.named_modules() if isinstance(m, nn.ModuleList))
        return [f"{name}.{len(stack)}" for name, stack in stacks]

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

    def compact_spec(self, setup: Setup, picture_size: int, history: int) -> PromptSpec:
        """The fewest tokens that say it all, as a CPU's time goes by the token."""
        return PromptSpec(
            template="Task: {task}{subtask}{pictures}" + "{history} " * bool(history) + "{state}",
            picture=self.bare_picture((picture_size // self.picture_step) ** 2),
            answer_lead=" ",
            answer_end="",
            cameras=setup.cameras,
            picture_size=picture_size,
            history=history,
            arm_state="{height} {gripper}",
            spellings=WORDS,
        )


class SmolVLM(Backbone):
    picture_step = 64
    answer_lead = " "
    answer_end = "<end_of_utterance>"
    tower, vision_depth = SmolTower, "num_hidden_layers"

    @staticmethod
    def pixels_per_token(config: Any) -> int:
        return int(config.vision_config.patch_size * config.scale_factor)

    @staticmethod
    def picture_markup(tokens: int) -> str:
        return f"<fake_token_around_image><global-img>{'<image>' * tokens}<fake_token_around_image>"

    def bare_picture(self, tokens: int) -> str:
        return "<image>" * tokens

    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        inputs = self.processor.image_processor(
            images=[list(pictures)],
            do_resize=False,
            do_image_splitting=False,
            max_image_size={"longest_edge": len(pictures[0])},
            return_tensors="pt",
        )
        return {"pixel_values": inputs["pixel_values"]}

    def fix_picture_size(self, size: int) -> None:
        pictures = self.processor.image_processor
        pictures.do_resize = pictures.do_image_splitting = False
        pictures.size, pictures.max_image_size = SizeDict(longest_edge=size), {"longest_edge": size}
        self.processor.image_seq_len = (size // self.picture_step) ** 2

    def mixer(self, layer: Any) -> mixers.Mixer:
        return partial(mixers.attention, layer.self_attn)


class Qwen(Backbone):
    picture_step = 32
    answer_lead = ""
    answer_end = "<|im_end|>"
    tower, vision_depth = QwenTower, "depth"

    @staticmethod
    def pixels_per_token(config: Any) -> int:
        return int(config.vision_config.patch_size * config.vision_config.spatial_merge_size)

    @staticmethod
    def picture_markup(tokens: int) -> str:
        return f"<|vision_start|>{'<|image_pad|>' * tokens}<|vision_end|>"

    def pixel_inputs(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        inputs = self.processor.image_processor(
            images=list(pictures), do_resize=False, return_tensors="pt"
        )
        return {name: inputs[name] for name in ("pixel_values", "image_grid_thw")}

    def fix_picture_size(self, size: int) -> None:
        self.processor.image_processor.size = SizeDict(shortest_edge=size**2, longest_edge=size**2)

    def mixer(self, layer: Any) -> mixers.Mixer:
        if hasattr(layer, "linear_attn"):
            return partial(mixers.delta_net, layer.linear_attn)
        return partial(mixers.gated_attention, layer.self_attn)

    def positions(self, is_picture: bytes, picture_tokens: int) -> Tensor:
        """Three to a token: time, row and column."""
        kinds = torch.tensor([list(is_picture)])
        side = round(picture_tokens**0.5) * self.model.config.vision_config.spatial_merge_size
        grids = torch.tensor([[1, side, side]]).expand(sum(is_picture) // picture_tokens, 3)
        positions: Tensor = self.model.model.get_rope_index(
            kinds * self.image_token, mm_token_type_ids=kinds, image_grid_thw=grids
        )[0]
        return positions[:, 0]


FAMILIES: dict[str, type[Backbone]] = {"qwen3_5": Qwen, "idefics3": SmolVLM}
"""By the `model_type` of their configuration."""
