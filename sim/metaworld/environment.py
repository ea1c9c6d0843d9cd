"""Builds and resets one of Meta-World's environments, so that a seed decides its layout."""

import warnings
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import mujoco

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


def reset_environment(env: Any, seed: int) -> None:
    env.seed(seed)
    env.reset()
    # On MuJoCo 4, the arm knocks the stick tasks' thermos on its way to the start. Meta-World puts
    # it back, but misses its speed along x, and it would slide to the goal by itself.
    if (joint := mujoco.mj_name2id(env.model, mujoco.mjtObj.mjOBJ_JOINT, "obj_slidex")) >= 0:
        env.data.joint(joint).qvel[:] = 0
    mujoco.mj_forward(env.model, env.data)  # or the goal is drawn where it last was


def _require_version() -> None:
    """A plain `pip install metaworld` beside us picks 3.0.0, which crashes on our MuJoCo."""
    try:
        found = version("metaworld")
    except PackageNotFoundError:
        raise ShowHarnessError(f"Meta-World is not installed. {INSTALL}") from None
    if found.split(".")[:2] != VERSION.split(".")[:2]:
        raise ShowHarnessError(f"Meta-World {found} is installed, and only 3.1 works. {INSTALL}")
