"""Loads and checks a user's own policy, given as an object or as `python:MODULE:NAME`."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import cast

from showharness.errors import ShowHarnessError, one_line
from showharness.types import Policy

PYTHON_PREFIX = "python:"

_URL = re.compile(
    r"""
    ^\s* (?P<scheme> https?:// )
    (?: [^/]* @ )?              # user:password@
    (?P<location> [^?\#]* )     # host, port and path
    .*                          # query and fragment
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def is_python_policy(name: str) -> bool:
    """Return whether a policy's name starts with `python:`."""
    return name.strip().lower().startswith(PYTHON_PREFIX)


def policy_name(policy: str | Path | Policy) -> str:
    """Return the name of a policy in reports.

    The login and the query are removed from a URL. They may hold secrets, and are never sent to
    the server.
    """
    if isinstance(policy, str | Path):
        return _URL.sub(r"\g<scheme>\g<location>", str(policy))
    return f"{PYTHON_PREFIX}{type(policy).__module__}:{type(policy).__qualname__}"


def public_policy_name(name: str) -> str:
    """Return a policy's name without any folder or network address."""
    prefix, _, rest = name.strip().partition(":")
    match prefix.lower() if rest else "":
        case "http" | "https":
            return "server"
        case "replay":
            return "replay"
        case "python":
            return name
        case "openai":  # a local server may know a model by its path
            return f"openai:{Path(rest).name}"
    return Path(name).absolute().name


def import_policy(name: str) -> Policy:
    """Import and return the policy that `python:MODULE:NAME` names.

    `MODULE` is looked for among the installed packages, and then in the current folder. `NAME` is a
    policy, or a class or a function that returns one when it is called with no arguments.
    """
    module_name, _, attribute = name.strip()[len(PYTHON_PREFIX) :].partition(":")
    module_name, attribute = module_name.strip(), attribute.strip()
    if not attribute or not all(module_name.split(".")) or module_name.endswith(".py"):
        raise ShowHarnessError(
            f"--policy {name} is not of the form python:MODULE:NAME. For the class Careful in "
            "the file policies/mine.py, write python:policies.mine:Careful."
        )
    module = _import_module(module_name)
    if not hasattr(module, attribute):
        raise ShowHarnessError(f"{module.__file__ or module_name} defines no {attribute}.")
    value = getattr(module, attribute)
    is_factory = isinstance(value, type) or (callable(value) and not hasattr(value, "decide"))
    return require_policy(_call_factory(value, attribute) if is_factory else value)


def require_policy(policy: object) -> Policy:
    """Return the object if it is an instance with a `decide` method, and refuse it otherwise."""
    if isinstance(policy, type):
        raise ShowHarnessError(f"{policy.__name__} is a class. Pass {policy.__name__}().")
    if not callable(getattr(policy, "decide", None)):
        raise ShowHarnessError(
            f"A {type(policy).__name__} is not a policy, because it has no method decide(batch)."
        )
    return cast(Policy, policy)


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except (ImportError, SyntaxError) as error:
        raise ShowHarnessError(
            f"Cannot import {name}: {one_line(error)}. It must be installed, or be in the "
            "current folder."
        ) from error


def _call_factory(factory: Callable[[], object], name: str) -> object:
    # Check the signature first, so that a TypeError inside the user's code is not mistaken for a
    # missing argument.
    try:
        inspect.signature(factory).bind()
    except (TypeError, ValueError) as error:
        raise ShowHarnessError(
            f"{name} cannot be called with no arguments: {one_line(error)}. Name a "
            "function that builds the policy."
        ) from error
    return factory()
