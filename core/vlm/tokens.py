"""Turns observations and actions into token ids."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from showharness.errors import ShowHarnessError
from showharness.types import Observation
from showharness.units import Action, Unit
from showharness.vlm.prompt import PromptSpec, fill_template

TokenIds = tuple[int, ...]
"""A sequence of token ids."""
MAX_PROMPT_TOKENS = 8192
"""Attention's memory grows with the square of a prompt's length. Ours have a few hundred tokens."""


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Return the length of the longest start that two sequences share."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def special_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Return a pattern whose one group matches any of the tokenizer's special tokens."""
    # Longest first, so that a token does not match the start of a longer one.
    special_tokens = sorted(_special_ids(tokenizer), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, special_tokens))})")


def _special_ids(tokenizer: Any) -> dict[str, int]:
    added_tokens = tokenizer.added_tokens_decoder.items()
    return {token.content: token_id for token_id, token in added_tokens if token.special}


class PromptTokenizer:
    """Tokenises the prompts and answers of one `PromptSpec`.

    It gives the same ids as the model's own processor, except that a user's text never becomes a
    special token. The template is split at its special tokens before it is filled in, so a task
    that mentions `<image>` is read as those seven characters.
    """

    def __init__(self, tokenizer: Any, spec: PromptSpec) -> None:
        self.spec = spec
        self._tokenizer = tokenizer
        self._encode_text = lru_cache(maxsize=4096)(self._encode_text_uncached)
        self._special_ids = _special_ids(tokenizer)
        template = fill_template(spec.template, pictures=spec.picture * len(spec.cameras))
        self._pieces = [
            piece for piece in special_token_pattern(tokenizer).split(template) if piece
        ]

    def encode_prompt(self, observation: Observation) -> TokenIds:
        """Return the ids of an observation's prompt, with placeholder tokens for the pictures."""
        fields = self.spec.fields(observation)
        ids: list[int] = []
        for piece in self._pieces:
            ids += self._encode_piece(piece, fields)
            if len(ids) > MAX_PROMPT_TOKENS:
                raise ShowHarnessError(
                    f"The prompt has more than {MAX_PROMPT_TOKENS:,} tokens. Train with fewer "
                    "--cameras or a smaller --picture-size, or use a shorter template."
                )
        return tuple(ids)

    def encode_unit(self, unit: Unit, arm: int) -> TokenIds:
        """Return the ids of the unit for arm number `arm`, with the separator before it."""
        separator = self.spec.answer_lead if arm == 0 else " "
        return self._encode_text(separator + self.spec.spellings[unit])

    def encode_action(self, action: Action) -> TokenIds:
        """Return the ids of each arm's unit in turn."""
        return sum((self.encode_unit(unit, arm) for arm, unit in enumerate(action)), ())

    def encode_answer(self, action: Action) -> TokenIds:
        """Return the ids that the model is trained to give: the action, then the end marker."""
        return self.encode_action(action) + self._encode_piece(self.spec.answer_end, {})

    def _encode_piece(self, piece: str, fields: dict[str, str]) -> TokenIds:
        """Encode a piece of the template, which is either one special token or plain text."""
        if piece in self._special_ids:
            return (self._special_ids[piece],)
        return self._encode_text(fill_template(piece, **fields))

    def _encode_text_uncached(self, text: str) -> TokenIds:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return tuple(encoded["input_ids"])
