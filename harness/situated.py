"""Situated planning."""

from showharness.harness.subtasks import Subtask, Subtasks


class SituatedPlanning(Subtasks):
    """Plans only as far as it can see, and again from what each subtask has brought to light."""

    def _rest(self, plan: tuple[Subtask, ...]) -> None:
        return None

    def _brief(self) -> str:
        return (
            f"{super()._brief()} Do not guess at what is hidden. End with the subtask that would "
            "show it: you are asked again after each one."
        )
