"""What the arms feel, in words."""

from showharness.deploy.plugins import Plugin, noted
from showharness.types import ArmState, Observation


class Proprioception(Plugin):
    stack_position = 7
    changes_prompt = True

    def before(self, seen: Observation) -> Observation:
        return noted(seen, *felt(seen), f"A move is {100 * self._episode.step_size.metres:g} cm.")


def felt(seen: Observation) -> list[str]:
    names = (
        ["The gripper"] if len(seen.arm_states) == 1 else ["The left gripper", "The right gripper"]
    )
    lines = [f"{name} {_state(arm)}." for name, arm in zip(names, seen.arm_states, strict=True)]
    trouble = (move for move in seen.past[-1:] if move.result != "ok")
    return [*lines, *(f"The last step was {move.result}: {move.reason}." for move in trouble)]


def _state(arm: ArmState) -> str:
    grip = ("open", "closed on nothing", "holding something")[arm.gripper_closed + arm.holding]
    height, width = 100 * arm.pose[2], 1000 * arm.gripper_width
    return f"is {height:.0f} cm above the table, {width:.0f} mm wide and {grip}"
