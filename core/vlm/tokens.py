"""From a prompt's text to token ids."""

import re
from functools import lru_cache
from typing import Any

from showharness.types import Observation
from showharness.units import Action, Unit
from showharness.vlm.prompt import PromptSpec, fill

Ids = tuple[int, ...]


class Tokens:
    """Tokenises as the model's processor does, except that a user's text is never markup.

    The template is cut at its special tokens before it is filled in, so a task that
    mentions `<image>` is read as those seven characters.
    """

    def __init__(self, tokenizer: Any, spec: PromptSpec) -> None:
        self.spec = spec
        self._tokenizer = tokenizer
        self._text = lru_cache(maxsize=4096)(self._tokenise)
        added = tokenizer.added_tokens_decoder
        self._special = {token.content: i for i, token in added.items() if token.special}
        names = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True)))
        template = fill(spec.template, pictures=spec.picture * len(spec.cameras))
        self._pieces = [piece for piece in re.split(f"({names})", template) if piece]

    def prompt(self, observation: Observation) -> Ids:
        fields = self.spec.fields(observation)
        return sum((self._piece(piece, fields) for piece in self._pieces), ())

    def unit(self, unit: Unit, arm: int) -> Ids:
        return self._text((" " if arm else self.spec.answer_lead) + self.spec.spellings[unit])

    def units(self, action: Action) -> Ids:
        return sum((self.unit(unit, arm) for arm, unit in enumerate(action)), ())

    def answer(self, action: Action) -> Ids:
        return self.units(action) + self._piece(self.spec.answer_end, {})

    def _piece(self, piece: str, fields: dict[str, str]) -> Ids:
        if piece in self._special:
            return (self._special[piece],)
        return self._text(fill(piece, **fields))

    def _tokenise(self, text: str) -> Ids:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return tuple(encoded["input_ids"])
