"""What we know of Qwen3.5 and SmolVLM, beyond what transformers offers for every model.

These two families take pictures at the size that the user chose, and can be shortened to their
first layers. Any other model keeps all its layers, and its processor resizes pictures as it likes.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from transformers.image_utils import SizeDict


class ModelFamily(ABC):
    """The facts about one family of models that both the stock and the fast path need."""

    vision_depth_key: ClassVar[str]
    """The key of the vision tower's number of layers, in the model's configuration."""
    needs_picture_markers: ClassVar[bool]
    """Whether a picture's placeholders must stand between the model's special tokens."""
    connector_layer: ClassVar[str]
    """The name of the connector's first linear layer, which reads all the patches of one token."""

    @abstractmethod
    def patches_per_token(self, config: Any) -> int:
        """Return the side of the square of patches that becomes one token."""

    def pixels_per_token(self, config: Any) -> int:
        """Return the side of the square of pixels that becomes one token."""
        return int(config.vision_config.patch_size * self.patches_per_token(config))

    @abstractmethod
    def fix_picture_size(self, processor: Any, config: Any, size: int) -> None:
        """Set the processor to leave square pictures of this size whole, and not to resize them."""


class SmolVLMFamily(ModelFamily):
    """SmolVLM and SmolVLM2: a SigLIP vision tower and a Llama language model."""

    vision_depth_key = "num_hidden_layers"
    needs_picture_markers = False
    connector_layer = "model.connector.modality_projection.proj"

    def patches_per_token(self, config: Any) -> int:
        return int(config.scale_factor)

    def fix_picture_size(self, processor: Any, config: Any, size: int) -> None:
        image_processor = processor.image_processor
        image_processor.do_resize = False
        image_processor.do_image_splitting = False
        image_processor.size = SizeDict(longest_edge=size)
        image_processor.max_image_size = {"longest_edge": size}
        processor.image_seq_len = (size // self.pixels_per_token(config)) ** 2


class QwenFamily(ModelFamily):
    """Qwen3.5, in which three of every four language layers use linear attention."""

    vision_depth_key = "depth"
    needs_picture_markers = True
    connector_layer = "model.visual.merger.linear_fc1"

    def patches_per_token(self, config: Any) -> int:
        return int(config.vision_config.spatial_merge_size)

    def fix_picture_size(self, processor: Any, config: Any, size: int) -> None:
        # Despite their names, Qwen reads these two as the least and the most pixels in a picture.
        processor.image_processor.size = SizeDict(shortest_edge=size**2, longest_edge=size**2)


KNOWN_FAMILIES: dict[str, ModelFamily] = {
    "qwen3_5": QwenFamily(),
    "idefics3": SmolVLMFamily(),
    "smolvlm": SmolVLMFamily(),
}
"""The family of each `model_type` in a transformers configuration."""
