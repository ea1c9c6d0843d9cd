"""The stock path: any image-text model of transformers, with its own processor and forward pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from showharness.types import Picture
from showharness.vlm.backbone import AnswerOutputs, Backbone, EncodedPrompt, StemQuery, StemScorer
from showharness.vlm.chat_format import chat_inputs
from showharness.vlm.tokens import TokenIds

TokenPosition = tuple[int, int]
"""A row of a batch, and the index of a token in that row."""


class StockBackbone(Backbone):
    """Runs the whole model on every sequence, and so assumes nothing about its layers."""

    shares_prefix = False
    _is_checkpointing = False

    def encode(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the pictures themselves. The vision tower runs in the model's forward pass."""
        return torch.from_numpy(np.stack(pictures))

    def encoder_weights(self) -> list[Tensor]:
        return []

    def answer_outputs(
        self, prompts: Sequence[EncodedPrompt], answers: Sequence[TokenIds]
    ) -> AnswerOutputs:
        sequences, positions = [], []
        for row, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            sequences.append(EncodedPrompt(prompt.ids + answer[:-1], prompt.features))
            positions += [(row, len(prompt.ids) - 1 + i) for i in range(len(answer))]
        # Without autocast, PEFT computes LoRA in float32, which is slower and needs more memory.
        in_bfloat16 = self.model.dtype == torch.bfloat16
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=in_bfloat16):
            return self._outputs(sequences, positions)

    def stem_scorer(self, prompts: Sequence[EncodedPrompt]) -> StemScorer:
        return lambda queries: list(map(self._stem_logits, prompts, queries))

    def set_gradient_checkpointing(self, enabled: bool) -> None:
        model = self.language_model
        if enabled != self._is_checkpointing:
            self._is_checkpointing = enabled
            # transformers has renamed these two methods within the versions that we support.
            kind = "activation" if hasattr(model, "activation_checkpointing_enable") else "gradient"
            getattr(model, f"{kind}_checkpointing_{'enable' if enabled else 'disable'}")()

    def _stem_logits(self, prompt: EncodedPrompt, query: StemQuery) -> Tensor:
        """Run the prompt once with each stem, as the rows of one batch."""
        if not query.tokens:
            return torch.empty(0, 0)
        stems = query.stems or ((),)
        sequences = [EncodedPrompt(prompt.ids + stem, prompt.features) for stem in stems]
        positions = [(0, len(prompt.ids) - 1)]
        for row, stem in enumerate(stems):
            positions += [(row, len(prompt.ids) + i) for i in range(len(stem))]
        return self._outputs(sequences, positions).logits[:, list(query.tokens)]

    def _outputs(
        self, sequences: Sequence[EncodedPrompt], positions: Sequence[TokenPosition]
    ) -> AnswerOutputs:
        """Return the outputs at each of `positions`."""
        rows, columns = torch.tensor(positions, device=self.model.device).unbind(1)
        kept_states = []

        # The vocabulary is large, so the output layer gets only the hidden states that are needed.
        def keep_positions(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            kept_states.append(arguments[0][rows, columns])
            return kept_states[0][None]

        with self.model.get_output_embeddings().register_forward_pre_hook(keep_positions):
            logits: Tensor = self.model(**self._model_inputs(sequences), use_cache=False).logits
        return AnswerOutputs(logits[0], kept_states[0])

    def _model_inputs(self, sequences: Sequence[EncodedPrompt]) -> dict[str, Any]:
        """Return the model's keyword arguments for the sequences, which are padded on the right.

        The processor is given the pictures with a sample text, and our own token ids then replace
        that text's. It would read a user's text, such as `<image>`, as a special token.
        """
        inputs = chat_inputs(self.processor, [list(row.features.numpy()) for row in sequences])
        sample_ids = inputs.pop("input_ids")
        rows = [torch.tensor(row.ids) for row in sequences]
        ids = pad_sequence(rows, batch_first=True, padding_value=self._padding_token)
        for name, values in inputs.items():
            # Some models get a type for each token, such as 1 for a picture and 0 for text.
            if name.endswith("token_type_ids"):
                type_of_id = values.new_zeros(max(ids.max(), sample_ids.max()) + 1)
                inputs[name] = type_of_id.index_put_((sample_ids,), values)[ids]
        inputs["input_ids"] = ids
        inputs["attention_mask"] = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True)
        return {name: self._to_model(value) for name, value in inputs.items()}

    @property
    def _padding_token(self) -> int:
        return int(self.processor.tokenizer.pad_token_id or 0)

    def _to_model(self, value: Any) -> Any:
        """Move a tensor to the model's device, and give pixels the model's precision."""
        if not isinstance(value, Tensor):
            return value
        return value.to(self.model.device, self.model.dtype if value.is_floating_point() else None)
