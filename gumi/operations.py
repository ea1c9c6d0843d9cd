"""What an agent may ask of the recorder, and what it is told."""

import base64
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from showharness.data.schema import png
from showharness.errors import ShowHarnessError
from showharness.gumi.pilot import Pilot
from showharness.gumi.status import Status
from showharness.types import Decision
from showharness.units import Action, Unit, is_legal

Reply = dict[str, Any]


def _names(action: object) -> object:
    names = action.split() if isinstance(action, str) else action
    return [str(name).strip().upper() for name in names] if isinstance(names, list) else names


class Operation(BaseModel):
    """A request's body."""

    model_config = ConfigDict(extra="forbid")

    def apply(self, pilot: Pilot) -> Reply:
        """Run on the rig's thread, and return what the reply holds beside the observation."""
        raise NotImplementedError


class Start(Operation):
    task: str | None = None

    def apply(self, pilot: Pilot) -> Reply:
        if pilot.recording.session.steps:
            raise ShowHarnessError("An episode is under way. Save or discard it first.")
        if self.task is not None:
            pilot.recording.set_task(self.task)
        pilot.recording.free = False
        return {}


class Step(Operation):
    action: Annotated[Action, BeforeValidator(_names)]
    scale: float = Field(1, ge=0.1, le=2)
    subtask: str | None = None

    def apply(self, pilot: Pilot) -> Reply:
        session = pilot.recording.session
        if not is_legal(self.action, arms := session.rig.setup.arms):
            raise ShowHarnessError(f"Give {arms} unit(s), one an arm, and DONE for all or none.")
        session.step_size.scaled(self.scale)  # refuses a bad size before anything changes
        if Unit.DONE not in self.action:
            pilot.require_cameras()
        if self.subtask is not None:
            pilot.recording.set_subtask(self.subtask)
        if Unit.DONE in self.action:
            return Save().apply(pilot)
        session.observe()
        return {"move": asdict(pilot.step(Decision(self.action, "agent", scale=self.scale)))}


class Save(Operation):
    success: bool = True

    def apply(self, pilot: Pilot) -> Reply:
        pilot.save(self.success, "agent")
        return {}


class Undo(Operation):
    def apply(self, pilot: Pilot) -> Reply:
        pilot.require_cameras()  # as it moves the arm back
        pilot.undo()
        return {}


class Discard(Operation):
    def apply(self, pilot: Pilot) -> Reply:
        pilot.discard()
        return {}


OPERATIONS = {f"/{kind.__name__.lower()}": kind for kind in (Start, Step, Save, Undo, Discard)}


def observation(status: Status) -> Reply:
    seen = status.seen
    return {
        "task": seen.task,
        "subtask": seen.subtask,
        "images": {name: base64.b64encode(png(p)).decode() for name, p in seen.images.items()},
        "arm_states": [asdict(arm) | {"holding": arm.holding} for arm in seen.arm_states],
        "forces": [f and {"newtons": f.newtons, "measured": f.measured} for f in status.forces],
        "max_force": status.max_force,
        "moved_cameras": {drift.camera: str(drift) for drift in status.drifts},
        "past": [move.executed for move in seen.past[-20:]],
        "steps": status.steps,
        "episodes": status.episodes,
        "recording": not status.free,
        "message": status.fault or status.message.text,
        "units": {unit: unit.effect for unit in Unit},
    }
