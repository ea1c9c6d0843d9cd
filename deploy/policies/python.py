"""A user's own policy: an object, or `python:MODULE:NAME`."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import cast

from showharness.errors import ShowHarnessError, reason
from showharness.types import Policy

PREFIX = "python:"


def is_python(name: str) -> bool:
    return name.strip().lower().startswith(PREFIX)


def policy_name(policy: str | Path | Policy) -> str:
    """What reports call a policy. A URL loses its password and its query, which are never sent."""
    if isinstance(policy, str | Path):
        return re.sub(r"(?is)^\s*(https?://)(?:[^/]*@)?([^?#]*).*", r"\1\2", str(policy))
    return f"{PREFIX}{type(policy).__module__}:{type(policy).__qualname__}"


def import_policy(name: str) -> Policy:
    """`NAME` is a policy, or a class or a function that gives one when called with no arguments.

    The module is looked for among the installed packages, and then in the current folder.
    """
    module_name, _, attribute = (
        part.strip() for part in name.strip()[len(PREFIX) :].partition(":")
    )
    if not attribute or not all(module_name.split(".")) or module_name.endswith(".py"):
        raise ShowHarnessError(
            f"--policy {name} is not of the form python:MODULE:NAME. For the class Careful in "
            "the file policies/mine.py, write python:policies.mine:Careful."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ShowHarnessError(
            f"Cannot import {module_name}: {reason(error)}. It must be installed, or be in the "
            "current folder."
        ) from error
    if not hasattr(module, attribute):
        raise ShowHarnessError(f"{module.__file__ or module_name} defines no {attribute}.")
    found = getattr(module, attribute)
    if isinstance(found, type) or (callable(found) and not hasattr(found, "decide")):
        try:
            inspect.signature(found).bind()
        except (TypeError, ValueError) as error:
            raise ShowHarnessError(
                f"{attribute} cannot be called with no arguments: {reason(error)}. Name a "
                "function that builds the policy."
            ) from error
        found = found()
    return require_policy(found)


def require_policy(policy: object) -> Policy:
    if isinstance(policy, type):
        raise ShowHarnessError(f"{policy.__name__} is a class. Pass {policy.__name__}().")
    if not callable(getattr(policy, "decide", None)):
        raise ShowHarnessError(
            f"A {type(policy).__name__} is not a policy, as it has no method decide(batch)."
        )
    return cast(Policy, policy)
