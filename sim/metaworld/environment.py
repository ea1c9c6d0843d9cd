"""Creates and resets Meta-World's environments, so that the seed alone decides each layout."""

import warnings
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import mujoco

from showharness import ShowHarnessError

METAWORLD_VERSION = "3.1.2"
INSTALL_FIX = (
    f"Run `make metaworld`, or `pip install --no-deps metaworld=={METAWORLD_VERSION}` and then "
    "`pip install gymnasium imageio`."
)


def make_environment(task: str) -> Any:
    """Return the gymnasium environment of a task, whose name is given without `-v3`."""
    _require_version()
    try:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
    except ImportError as error:
        raise ShowHarnessError(f"Cannot import Meta-World: {error}. {INSTALL_FIX}") from error
    with warnings.catch_warnings(action="ignore"):  # gymnasium warns of the observation's bounds
        env = ALL_V3_ENVIRONMENTS[f"{task}-v3"]()
    # Draw a new layout and goal at each reset, from the seed that `env.seed()` was given.
    env._set_task_called = True
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    # Include the goal in the observation, which the experts read. The observation space that is
    # already cached would clip the goal to zero, so remove that cached space.
    env._partially_observable = False
    vars(env).pop("sawyer_observation_space", None)
    return env


def reset_environment(env: Any, seed: int) -> None:
    """Reset an environment to the layout of a seed."""
    env.seed(seed)
    env.reset()
    # In the stick tasks on MuJoCo 4, the arm hits the thermos on its way to the start. Meta-World
    # puts the thermos back but does not reset its speed along x, so the thermos would slide to the
    # goal by itself.
    thermos_joint = mujoco.mj_name2id(env.model, mujoco.mjtObj.mjOBJ_JOINT, "obj_slidex")
    if thermos_joint >= 0:
        env.data.joint(thermos_joint).qvel[:] = 0
    mujoco.mj_forward(env.model, env.data)  # otherwise the previous goal is still drawn


def _require_version() -> None:
    """Raise `ShowHarnessError` unless Meta-World 3.1 is installed.

    A plain `pip install metaworld` installs 3.0.0, which crashes on MuJoCo 4.
    """
    try:
        installed_version = version("metaworld")
    except PackageNotFoundError:
        raise ShowHarnessError(f"Meta-World is not installed. {INSTALL_FIX}") from None
    if installed_version.split(".")[:2] != METAWORLD_VERSION.split(".")[:2]:
        raise ShowHarnessError(
            f"Meta-World {installed_version} is installed, and only 3.1 works. {INSTALL_FIX}"
        )
