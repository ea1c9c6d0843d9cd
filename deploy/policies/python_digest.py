"""Tells whether a user's policy is still the one that an evaluation began with."""

import inspect
import secrets
import sys
from pathlib import Path
from typing import Any

from joblib.hashing import NumpyHasher

from showharness.types import Policy


def python_digest(name: str, policy: Policy, is_object: bool) -> str:
    """Of its source files and its state, which holds any checkpoint that it has loaded."""
    names = dict.fromkeys((type(policy).__module__, name.split(":")[1].strip()))
    modules = [sys.modules[own] for own in names if own in sys.modules]
    files = (Path(getattr(module, "__file__", None) or "") for module in modules)
    sources = [file.read_bytes() for file in files if file.is_file()]
    hasher = _StateHasher()
    state = [] if is_object else [_variables(module) for module in modules]
    digest = str(hasher.hash((sources, policy, state)))[:16]
    return secrets.token_hex(8) if is_object and hasher.missed_some else digest


def _variables(module: object) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(module).items()
        if not (name.startswith("__") or inspect.ismodule(value) or inspect.isroutine(value))
    }


class _StateHasher(NumpyHasher):  # type: ignore[misc]
    missed_some = False
    """Whether there was something that cannot be read, such as a lock or a connection."""

    def save(self, value: Any) -> None:
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            value = value.detach().cpu().float().numpy()  # its pickle holds a memory address
        try:
            super().save(value)
        except Exception:  # each type that cannot be pickled raises its own kind
            self.missed_some = True
