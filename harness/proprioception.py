"""The `proprioception` plugin, which tells a hosted policy the arms' states and the step size."""

from showharness.deploy.plugins import Plugin, add_notes
from showharness.types import ArmState, Observation


class Proprioception(Plugin):
    """Tells a hosted policy the arms' states and the step size."""

    stack_position = 7
    changes_prompt = True

    def before(self, observation: Observation) -> Observation:
        step_cm = 100 * self._episode.step_size.metres
        return add_notes(observation, *describe_arms(observation), f"A move is {step_cm:g} cm.")


def describe_arms(observation: Observation) -> list[str]:
    """Return lines for a prompt: one for each gripper, and one if the last step failed."""
    arms = observation.arm_states
    names = ["The gripper"] if len(arms) == 1 else ["The left gripper", "The right gripper"]
    lines = [_describe_gripper(name, arm) for name, arm in zip(names, arms, strict=True)]
    if observation.past and observation.past[-1].result != "ok":
        last_move = observation.past[-1]
        lines.append(f"The last step was {last_move.result}: {last_move.reason}.")
    return lines


def _describe_gripper(name: str, arm: ArmState) -> str:
    if arm.holding:
        state = "holding something"
    elif arm.gripper_closed:
        state = "closed on nothing"
    else:
        state = "open"
    height_cm = 100 * arm.pose[2]
    width_mm = 1000 * arm.gripper_width
    return f"{name} is {height_cm:.0f} cm above the table, {width_mm:.0f} mm wide and {state}."
