"""A snapshot of the recorder, which the rig's thread takes for the other threads to show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from showharness.data.episodes import episode_file_names
from showharness.deploy.policies import LoadedPolicy
from showharness.deploy.policies.hosted import HostedPolicy
from showharness.gumi.aiming import KeyArrow, LandingMark, key_arrows, landing_marks
from showharness.gumi.arbiter import ControlArbiter, ControlMode
from showharness.gumi.message import StatusMessage
from showharness.gumi.sharp_pictures import SharpPictures
from showharness.interpreters.arms import Force
from showharness.interpreters.cameras.drift import CameraDrift
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import Rig
from showharness.interpreters.rig.real import RealRig
from showharness.types import DecisionSource, Observation, Picture
from showharness.units import Unit


@dataclass(frozen=True)
class RecorderStatus:
    """Everything that the window, the page and the API show. Any thread may read it."""

    observation: Observation
    pictures: Mapping[str, Picture]
    """The pictures to show. In simulation, they may be sharper than the observation's."""
    arrows: tuple[KeyArrow, ...]
    marks: tuple[LandingMark, ...]
    saves: bool
    """Whether there is a dataset to save episodes in."""
    sources: tuple[DecisionSource, ...]
    """Who chose each step of the open episode."""
    steps: int
    """The number of steps in the open episode. All of them are on the disk."""
    episodes: int
    """The number of episodes in the dataset."""
    unfinished: int
    """The number of episodes that a crash left unfinished."""
    driver: ControlMode
    """Who controls the arms."""
    free_drive: bool
    """Whether steps move the arms without being recorded."""
    has_policy: bool
    policy_cameras: tuple[str, ...] | None
    """The cameras that the policy sees, if it is a model."""
    probabilities: tuple[Mapping[Unit, float], ...]
    """For each arm, the probabilities in the policy's last decision."""
    scale: float
    """The operator's factor on the step size."""
    step_size: StepSize
    """The size of the operator's steps, with `scale` applied."""
    task_number: int
    """The instruction's position in the list of tasks, from 1, or 0 if it is not in the list."""
    task_count: int
    replaced_task: str
    """The rig's instruction, if the operator overrides it."""
    subtask_number: int
    """The subtask's position in the list of subtasks, from 1, or 0 if it was typed."""
    subtask_count: int
    simulator_success: bool | None
    """Whether the simulator sees the task done. It is None on a real rig."""
    message: StatusMessage
    question: str
    """What the operator must confirm before the episode is saved."""
    fault: str | None
    """Why the rig is stopped, if it is."""
    drifts: tuple[CameraDrift, ...]
    """The cameras that differ from the calibration."""
    at_home: bool
    forces: tuple[Force | None, ...]
    """The force on each real arm's tool, or None for an arm that reports no force."""
    max_force: float | None
    """A real rig's force limit, in newtons. It is None in simulation."""

    @classmethod
    def capture(cls, arbiter: ControlArbiter, sharp: SharpPictures | None = None) -> Self:
        """Take a snapshot. This reads the cameras, so only the rig's thread may call it."""
        recording = arbiter.recording
        session = recording.session
        tasks, subtasks = recording.task_choice.tasks, recording.subtasks
        rig = session.rig
        observation = session.observe()
        widths = [arm.gripper_width for arm in observation.arm_states]
        is_listed = bool(subtasks) and subtasks[recording.subtask_index] == session.subtask
        # A real rig does not judge its instruction, so there a task from the list is no override.
        may_override = not rig.physical or bool(recording.task_choice.typed)
        is_override = may_override and session.task != session.instruction
        return cls(
            observation=observation,
            pictures=sharp.update(rig, observation.images) if sharp else observation.images,
            arrows=tuple(key_arrows(rig, session.step_size)),
            marks=tuple(landing_marks(rig, widths)),
            saves=recording.out is not None,
            sources=tuple(note.source for note in recording.notes),
            steps=session.steps,
            episodes=len(episode_file_names(recording.out)) if recording.out else 0,
            unfinished=recording.unfinished,
            driver=arbiter.driver,
            free_drive=recording.free_drive,
            has_policy=arbiter.policy is not None,
            policy_cameras=_policy_cameras(arbiter.policy, rig),
            probabilities=arbiter.last_decision.probabilities if arbiter.last_decision else (),
            scale=arbiter.scale,
            step_size=session.step_size.scaled(arbiter.scale),
            task_number=tasks.index(session.task) + 1 if session.task in tasks else 0,
            task_count=len(tasks),
            replaced_task=session.instruction if is_override else "",
            subtask_number=recording.subtask_index + 1 if is_listed else 0,
            subtask_count=len(subtasks),
            simulator_success=rig.succeeded(),
            message=recording.message,
            question=arbiter.question,
            fault=rig.fault,
            drifts=tuple(arbiter.cameras.drifts),
            at_home=rig.is_at_home(),
            forces=rig.forces(),
            max_force=rig.spec.limits.max_force if isinstance(rig, RealRig) else None,
        )


def _policy_cameras(policy: LoadedPolicy | None, rig: Rig) -> tuple[str, ...] | None:
    if policy and policy.manifest:
        return policy.manifest.prompt.cameras
    return rig.setup.cameras if policy and isinstance(policy.policy, HostedPolicy) else None
