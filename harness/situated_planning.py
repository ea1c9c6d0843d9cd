"""The `situated_planning` plugin. It is `subtasks`, but with a new plan after every subtask.

The hosted model plans only for what it can see. Each new plan can use what the last subtask has
made visible.
"""

from showharness.harness.subtasks import Subtask, SubtaskPlanner


class SituatedPlanning(SubtaskPlanner):
    """Plans only for what the pictures show now, and plans again after each subtask."""

    def _plan_after_completion(self, plan: tuple[Subtask, ...]) -> None:
        # None drops the rest of the plan, so that the model plans again.
        return None

    def _instructions(self) -> str:
        return (
            f"{super()._instructions()} Do not guess at what is hidden. End with the subtask that "
            "would show it: you are asked again after each one."
        )
