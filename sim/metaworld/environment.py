"""Builds one of Meta-World's environments, so that a seed decides its layout."""

import warnings
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from showharness import ShowHarnessError

VERSION = "3.1.2"
INSTALL = (
    f"Run `make metaworld`, or `pip install --no-deps metaworld=={VERSION}` and then "
    "`pip install gymnasium imageio`."
)


def make_environment(task: str) -> Any:
    _require_version()
    try:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
    except ImportError as error:
        raise ShowHarnessError(f"Cannot import Meta-World: {error}. {INSTALL}") from error
    with warnings.catch_warnings(action="ignore"):  # gymnasium's, about the observation's bounds
        env = ALL_V3_ENVIRONMENTS[f"{task}-v3"]()
    # Draw a new goal from `env.seed()` at each reset, and keep it in the state that experts read.
    env._set_task_called, env._freeze_rand_vec, env.seeded_rand_vec = True, False, True
    env._partially_observable = False
    vars(env).pop("sawyer_observation_space", None)  # the cached one clips the goal to zero
    return env


def _require_version() -> None:
    """A plain `pip install metaworld` beside us picks 3.0.0, which crashes on our MuJoCo."""
    try:
        found = version("metaworld")
    except PackageNotFoundError:
        raise ShowHarnessError(f"Meta-World is not installed. {INSTALL}") from None
    if found.split(".")[:2] != VERSION.split(".")[:2]:
        raise ShowHarnessError(f"Meta-World {found} is installed, and only 3.1 works. {INSTALL}")
