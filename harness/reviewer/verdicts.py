"""What a reviewer is asked, and what it says."""

from collections.abc import Iterable
from typing import Literal

from showharness.deploy.hosted.replies import Form
from showharness.harness.history import recent
from showharness.harness.proprioception import felt
from showharness.types import Decision, Observation
from showharness.units import Unit, is_legal

MAX_CORRECTION, STAGE_LENGTH = 6, 60
EFFECTS = "; ".join(f"{unit}: {unit.effect}" for unit in Unit if unit is not Unit.DONE)
BRIEF = f"""You review a robot's policy. Name the stage of the task in a few words, and judge the
last moves and the step that it proposes. After an error, give at most {MAX_CORRECTION} steps that
correct it, each a list of one unit for each arm, left first. Otherwise give none.
The units: {EFFECTS}."""


class Verdict(Form):
    stage: str
    outcome: Literal["ok", "error", "unsure"]
    correction: list[list[Unit]]

    def require_sound(self, arms: int) -> None:
        if not 0 < len(self.stage.strip()) <= STAGE_LENGTH:
            raise ValueError(f"the stage needs a name of at most {STAGE_LENGTH} characters")
        if self.correction and self.outcome != "error":
            raise ValueError("it corrects what it does not call an error")
        legal = (is_legal(tuple(step), arms) and Unit.DONE not in step for step in self.correction)
        if len(self.correction) > MAX_CORRECTION or not all(legal):
            raise ValueError(f"a correction is at most {MAX_CORRECTION} steps, without DONE")


def request(
    seen: Observation, proposal: Decision, why: str, stages: Iterable[str], criteria: str
) -> str:
    known = ", ".join(sorted(stages))
    lines = [
        BRIEF,
        criteria and f"Judge by this: {criteria}",
        f"Task: {seen.task}",
        seen.subtask and f"Now: {seen.subtask}",
        known and f"Where one fits, use a stage that you named before: {known}.",
        *felt(seen),
        recent(seen, 8),
        f"It proposes: {' '.join(proposal.action)}",
        f"You are asked because of {why}.",
    ]
    return "\n".join(filter(None, lines))
