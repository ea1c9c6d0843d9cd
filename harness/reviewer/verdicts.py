"""The prompt and the reply of a review by a hosted model."""

from collections.abc import Iterable
from typing import Literal

from showharness.deploy.hosted.replies import ReplySchema
from showharness.harness.history import describe_recent_moves
from showharness.harness.proprioception import describe_arms
from showharness.types import Decision, Observation
from showharness.units import Unit, is_legal

MAX_CORRECTION = 6
"""The most steps in a correction."""
MAX_STAGE_NAME = 60
"""The longest name of a stage, in characters."""
RECENT_MOVES_SHOWN = 8
UNIT_EFFECTS = "; ".join(f"{unit}: {unit.effect}" for unit in Unit if unit is not Unit.DONE)
PROMPT = f"""You review a robot's policy. Name the stage of the task in a few words, and judge the
last moves and the step that it proposes. After an error, give at most {MAX_CORRECTION} steps that
correct it, each a list of one unit for each arm, left first. Otherwise give none.
The units: {UNIT_EFFECTS}."""


# The model's judgement of the episode so far.
class ReviewVerdict(ReplySchema, title="Verdict"):
    stage: str
    """The model's name for the present stage of the task."""
    outcome: Literal["ok", "error", "unsure"]
    correction: list[list[Unit]]
    """The steps that correct an error. Each step has one unit, such as `MV_UP`, for each arm."""

    def require_valid(self, arms: int) -> None:
        """Raise `ValueError` if the verdict cannot be used.

        The model is shown the error's message, and tries again. `arms` is the number of arms.
        """
        if not 0 < len(self.stage.strip()) <= MAX_STAGE_NAME:
            raise ValueError(f"the stage needs a name of at most {MAX_STAGE_NAME} characters")
        if self.correction and self.outcome != "error":
            raise ValueError("it corrects what it does not call an error")
        steps_are_legal = all(
            is_legal(tuple(step), arms) and Unit.DONE not in step for step in self.correction
        )
        if len(self.correction) > MAX_CORRECTION or not steps_are_legal:
            raise ValueError(f"a correction is at most {MAX_CORRECTION} steps, without DONE")


def build_review_prompt(
    observation: Observation, proposal: Decision, reason: str, stages: Iterable[str], criteria: str
) -> str:
    """Return the text that asks a model for a review.

    Args:
        proposal: The policy's next step, which has not been executed yet.
        reason: Why the review is due.
        stages: The names that earlier reviews gave to stages.
        criteria: The user's advice on how to judge, or "".
    """
    lines = [PROMPT]
    if criteria:
        lines.append(f"Judge by this: {criteria}")
    lines.append(f"Task: {observation.task}")
    if observation.subtask:
        lines.append(f"Now: {observation.subtask}")
    stage_names = ", ".join(sorted(stages))
    if stage_names:
        lines.append(f"Where one fits, use a stage that you named before: {stage_names}.")
    lines += [
        *describe_arms(observation),
        describe_recent_moves(observation, RECENT_MOVES_SHOWN),
        f"It proposes: {' '.join(proposal.action)}",
        f"You are asked because of {reason}.",
    ]
    return "\n".join(lines)
