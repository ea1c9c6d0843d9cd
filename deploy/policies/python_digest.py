"""Hashes a user's policy, to tell whether it is still the one that an evaluation began with."""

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
"""Files in these folders are never a policy's own data."""

_files_read: dict[str, set[Path]] = defaultdict(set)
"""The data files of each policy name. Never cleared, because a module is imported only once."""
_names_loading: list[str] = []
"""The names of the policies that are being built. An opened file belongs to the last policy."""


@contextmanager
def track_files_read(name: str) -> Iterator[None]:
    """Record the data files that Python reads in the block as part of the policy called `name`."""
    _install_audit_hook()
    _names_loading.append(name)
    try:
        yield
    finally:
        _names_loading.pop()


def python_digest(name: str, policy: Policy, is_object: bool) -> str:
    """Return a hash of a policy's source files and of its state.

    For an object that the user passed, the whole state counts. For a policy that was built from its
    name, only its torch tensors and the data files that it read count. The rest of its state, such
    as a random generator, may differ each time that it is built.

    Args:
        name: Of the form `python:MODULE:NAME`.
    """
    module_names = (type(policy).__module__, name.split(":")[1].strip())
    files = [_source_file(module_name) for module_name in module_names]
    hasher = _StateHasher()
    state = hasher.hash(policy)
    if is_object and hasher.is_incomplete:
        # A change could go unnoticed, so return a digest that matches no earlier one.
        return secrets.token_hex(8)
    if not is_object:
        files += sorted(_files_read[name])
        state = sorted(hasher.tensor_digests)
    file_digests = [file_digest(file) for file in files if file.is_file()]
    return str(joblib.hash((file_digests, state)))[:16]


def _source_file(module_name: str) -> Path:
    """Return a module's file. For a module without one, return a path that is not a file."""
    return Path(getattr(sys.modules.get(module_name), "__file__", None) or "")


@cache  # An audit hook cannot be removed, so install it only once.
def _install_audit_hook() -> None:
    """Make Python report each file that is opened, through `sys.addaudithook`."""

    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not _names_loading:
            return
        file, flags = arguments[0], arguments[2]
        is_descriptor = isinstance(file, int)
        if is_descriptor or flags & (os.O_WRONLY | os.O_RDWR):
            return
        path = Path(os.fsdecode(file)).absolute()
        if _is_user_data(path):
            _files_read[_names_loading[-1]].add(path)

    sys.addaudithook(record_open)


def _is_user_data(path: Path) -> bool:
    """Return whether a file is the user's own data.

    Code and caches do not count, because whether they are read depends on what ran before.
    """
    is_installed = "site-packages" in path.parts or any(map(path.is_relative_to, SYSTEM_FOLDERS))
    return not (is_installed or path.suffix in (".py", ".pyc") or ".cache" in path.parts)


class _StateHasher(NumpyHasher):  # type: ignore[misc]
    """Hashes an object by pickling it, and skips the parts that cannot be pickled."""

    def __init__(self) -> None:
        super().__init__()
        self.tensor_digests: list[str] = []
        """A hash of each tensor. The audit hook cannot see the files that safetensors reads."""
        self.is_incomplete = False
        """Whether a part was skipped, such as a lock or a connection."""

    def save(self, value: Any) -> None:
        try:
            if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
                # The pickle of a tensor differs from run to run, so hash its numbers instead.
                value = joblib.hash(value.detach().cpu().float().numpy())
                self.tensor_digests.append(value)
            super().save(value)
        except Exception:  # Each type that cannot be pickled raises its own kind of exception.
            self.is_incomplete = True
