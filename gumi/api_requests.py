"""The requests of the operator API, and the observation that every reply contains."""

import base64
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from showharness.data.pictures import encode_png
from showharness.errors import ShowHarnessError
from showharness.gumi.arbiter import ControlArbiter
from showharness.gumi.status import RecorderStatus
from showharness.types import Decision
from showharness.units import Action, Unit, is_legal

JsonObject = dict[str, Any]
PAST_ACTIONS_IN_REPLY = 20


def _parse_unit_names(action: object) -> object:
    """Accept both `"mv_up still"` and `["MV_UP", "STILL"]`. Pydantic refuses anything else."""
    names = action.split() if isinstance(action, str) else action
    if isinstance(names, list):
        return [str(name).strip().upper() for name in names]
    return names


class ApiRequest(BaseModel):
    """The JSON body of a POST request."""

    model_config = ConfigDict(extra="forbid")

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        """Carry out the request on the rig's thread, and return any extra fields for the reply."""
        raise NotImplementedError


class StartRequest(ApiRequest):
    """Turns recording on, and sets the task if one is given."""

    task: str | None = None

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        if arbiter.recording.session.steps:
            raise ShowHarnessError("An episode is under way. Save or discard it first.")
        if self.task is not None:
            arbiter.recording.select_task(self.task)
        arbiter.recording.free_drive = False
        return {}


class StepRequest(ApiRequest):
    """Executes one action. `DONE` saves the episode as a success.

    An action has one unit for each arm. A unit is a named step, such as `MV_UP` or `GRASP`.
    """

    action: Annotated[Action, BeforeValidator(_parse_unit_names)]
    scale: float = Field(1, ge=0.1, le=2)
    """Multiplies the step size."""
    subtask: str | None = None

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        session = arbiter.recording.session
        arm_count = session.rig.setup.arms
        if not is_legal(self.action, arm_count):
            raise ShowHarnessError(
                f"Give {arm_count} unit(s), one for each arm. "
                "DONE must be for all arms or for none."
            )
        # This raises an error for a size outside the limits, before anything has changed.
        session.step_size.scaled(self.scale)
        if Unit.DONE not in self.action:
            arbiter.cameras.require()
        if self.subtask is not None:
            arbiter.recording.set_subtask(self.subtask)
        if Unit.DONE in self.action:
            return SaveRequest().apply(arbiter)
        session.observe()
        move = arbiter.step(Decision(self.action, "agent", scale=self.scale))
        return {"move": asdict(move)}


class SaveRequest(ApiRequest):
    """Saves the episode, as a success or as a failure."""

    success: bool = True

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        arbiter.save(self.success, "agent")
        return {}


class UndoRequest(ApiRequest):
    """Removes the last step, and moves the arms back."""

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        arbiter.cameras.require()  # because an undo also moves the arm
        arbiter.undo()
        return {}


class DiscardRequest(ApiRequest):
    """Moves the episode to the dataset's bin, the folder for deleted episodes."""

    def apply(self, arbiter: ControlArbiter) -> JsonObject:
        arbiter.discard()
        return {}


POST_ROUTES: dict[str, type[ApiRequest]] = {
    "/start": StartRequest,
    "/step": StepRequest,
    "/save": SaveRequest,
    "/undo": UndoRequest,
    "/discard": DiscardRequest,
}


def observation_json(status: RecorderStatus) -> JsonObject:
    """Return the fields that every reply contains. The pictures are PNG files in base64."""
    observation = status.observation
    images = {
        camera: base64.b64encode(encode_png(picture)).decode()
        for camera, picture in observation.images.items()
    }
    forces = [
        {"newtons": force.newtons, "measured": force.measured} if force else None
        for force in status.forces
    ]
    return {
        "task": observation.task,
        "subtask": observation.subtask,
        "images": images,
        "arm_states": [asdict(arm) | {"holding": arm.holding} for arm in observation.arm_states],
        "forces": forces,
        "max_force": status.max_force,
        "moved_cameras": {drift.camera: str(drift) for drift in status.drifts},
        "past": [move.executed for move in observation.past[-PAST_ACTIONS_IN_REPLY:]],
        "steps": status.steps,
        "episodes": status.episodes,
        "recording": not status.free_drive,
        "simulator_success": status.simulator_success,
        "message": status.fault or status.message.text,
        "units": {unit: unit.effect for unit in Unit},
    }
