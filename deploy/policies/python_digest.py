"""Tells whether a user's policy is still the one that an evaluation began with."""

import os
import secrets
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import joblib
from joblib.hashing import NumpyHasher

from showharness.files import file_digest
from showharness.types import Policy

SYSTEM_FOLDERS = (sys.prefix, sys.base_prefix, "/dev", "/etc", "/proc", "/sys", "/usr")
_files_read: dict[str, set[Path]] = defaultdict(set)
"""By the policy's name. They are kept, as a module's own code runs only at its first import."""
_loading: list[str] = []


@contextmanager
def noting_files(name: str) -> Iterator[None]:
    """Note the data files that Python reads while the policy of this name is built."""
    _install_hook()
    _loading.append(name)
    try:
        yield
    finally:
        _loading.pop()


def python_digest(name: str, policy: Policy, is_object: bool) -> str:
    """Of its source files, and of an object's state or of what a named policy has loaded.

    The rest of a named policy's state may differ from run to run, as a random generator's does.
    """
    modules = (sys.modules.get(m) for m in (type(policy).__module__, name.split(":")[1].strip()))
    sources = [Path(getattr(module, "__file__", None) or "") for module in modules]
    state = (hasher := _StateHasher()).hash(policy)
    if is_object and hasher.missed_some:  # it is never taken for an earlier one
        return secrets.token_hex(8)
    files = sources if is_object else [*sources, *sorted(_files_read[name])]
    digests = [file_digest(file) for file in files if file.is_file()]
    return str(joblib.hash((digests, state if is_object else sorted(hasher.tensors))))[:16]


@cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _loading and not isinstance(arguments[0], int):
            path, is_written = (
                Path(os.fsdecode(arguments[0])),
                arguments[2] & (os.O_WRONLY | os.O_RDWR),
            )
            if not is_written and _is_users_data(path.absolute()):
                _files_read[_loading[-1]].add(path.absolute())

    sys.addaudithook(note)


def _is_users_data(path: Path) -> bool:
    """Whether code or a cache is read depends on what ran before."""
    is_installed = "site-packages" in path.parts or any(map(path.is_relative_to, SYSTEM_FOLDERS))
    return not (is_installed or path.suffix in (".py", ".pyc") or ".cache" in path.parts)


class _StateHasher(NumpyHasher):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[str] = []
        """Their digests. safetensors reads its files without Python."""
        self.missed_some = False
        """Whether there was something that cannot be read, such as a lock or a connection."""

    def save(self, value: Any) -> None:
        try:
            if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
                value = joblib.hash(value.detach().cpu().float().numpy())  # a pickle would vary
                self.tensors.append(value)
            super().save(value)
        except Exception:  # each type that cannot be pickled raises its own kind
            self.missed_some = True
