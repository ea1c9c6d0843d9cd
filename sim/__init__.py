"""Our simulators. They are found by entry point, as another package's would be."""

from showharness.errors import ShowHarnessError, reason
from showharness.rendering import prepare_rendering

RENDER_FIX = (
    "On Debian or Ubuntu run `sudo apt-get install libegl1 libgl1-mesa-dri`; on Fedora, "
    "`sudo dnf install mesa-libEGL mesa-dri-drivers`. MUJOCO_GL chooses another renderer. Set it "
    "to egl if your own program imports mujoco before it opens a rig."
)

prepare_rendering()
try:
    import mujoco

    mujoco.Renderer  # noqa: B018 - absent where the renderer's library did not load
except (ImportError, AttributeError, RuntimeError) as error:
    raise ShowHarnessError(f"MuJoCo cannot render: {reason(error)}. {RENDER_FIX}") from error
