"""The built-in simulators. They are found by entry point, like simulators of other packages.

Importing this package sets up rendering, and fails with advice if MuJoCo cannot render.
"""

from showharness.errors import ShowHarnessError, one_line
from showharness.rendering import prepare_rendering

RENDER_FIX = (
    "On Debian or Ubuntu run `sudo apt-get install libegl1 libgl1-mesa-dri`; on Fedora, "
    "`sudo dnf install mesa-libEGL mesa-dri-drivers`. MUJOCO_GL chooses another renderer. Set it "
    "to egl if your own program imports mujoco before it opens a rig."
)
"""The advice that follows every error about rendering."""

prepare_rendering()  # MuJoCo chooses its renderer when it is first imported
try:
    import mujoco

    mujoco.Renderer  # noqa: B018 - this is missing if the OpenGL library did not load
except (ImportError, AttributeError, RuntimeError) as error:
    raise ShowHarnessError(f"MuJoCo cannot render: {one_line(error)}. {RENDER_FIX}") from error
