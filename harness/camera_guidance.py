"""The `camera_guidance` plugin, which tells a hosted policy how to use each camera's picture."""

from showharness.deploy.hosted.settings import GuidanceText
from showharness.deploy.plugins import Plugin, add_notes
from showharness.types import Observation

WRIST_CAMERA_NOTE = (
    "rides on a gripper and looks down. Once the target is in it, bring the target between the "
    "fingers there before you descend."
)
SCENE_CAMERA_NOTE = "shows the scene. Use it to find the target, and to judge height."


class CameraGuidance(Plugin):
    """Tells a hosted policy what to use each camera's picture for."""

    stack_position = 6
    changes_prompt = True
    guidance: GuidanceText = ""
    """The user's own advice, which is added after the notes on the cameras."""

    def before(self, observation: Observation) -> Observation:
        notes = []
        for camera in observation.images:
            purpose = WRIST_CAMERA_NOTE if camera.startswith("wrist") else SCENE_CAMERA_NOTE
            notes.append(f"The camera {camera} {purpose}")
        if self.guidance:
            notes.append(self.guidance)
        return add_notes(observation, *notes)
