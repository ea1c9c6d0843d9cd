"""Camera guidance."""

from showharness.deploy.hosted.settings import Advice
from showharness.deploy.plugins import Plugin, noted
from showharness.types import Observation

WRIST = (
    "rides on a gripper and looks down. Once the target is in it, bring the target between the "
    "fingers there before you descend."
)
SCENE = "shows the scene. Use it to find the target, and to judge height."


class CameraGuidance(Plugin):
    """Says what each picture is good for."""

    stack_position = 6
    changes_prompt = True
    guidance: Advice = ""

    def before(self, seen: Observation) -> Observation:
        uses = (f"The camera {c} {WRIST if c.startswith('wrist') else SCENE}" for c in seen.images)
        return noted(seen, *uses, *filter(None, [self.guidance]))
