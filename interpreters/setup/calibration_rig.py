"""The arms and cameras of a real rig that is being calibrated."""

from collections.abc import Mapping

from showharness.interpreters.arms import PlannedMotion, Refusal
from showharness.interpreters.arms.real import RealArm
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.limits import SafetyEnvelope, Workspace
from showharness.interpreters.rig.arm_distance import check_arms_apart
from showharness.interpreters.rig.arm_group import ArmGroup
from showharness.interpreters.rig.hardware import make_interpreter
from showharness.interpreters.rig.real_spec import RealRigSpec

NO_LIMITS = SafetyEnvelope(Workspace((-9, -9, -9), (9, 9, 9)))
"""A box, in metres, that is larger than any arm's reach."""


class CalibrationRig(ArmGroup):
    """A real rig whose workspace and directions may not be known yet.

    "Forward" is away from each arm's base.
    """

    def __init__(
        self, spec: RealRigSpec, arms: Mapping[str, RealArm], cameras: Mapping[str, CameraStream]
    ):
        super().__init__([make_interpreter(arm, NO_LIMITS, heading=0) for arm in arms.values()])
        self.spec = spec
        self.arms = arms
        self.cameras = cameras

    def check_apart(self, motions: dict[str, PlannedMotion]) -> Refusal | None:
        """Check the distance between two arms, once the positions of both bases are known."""
        calibrations = {name: self.spec.read_calibration(name) for name in self.arms}
        bases_known = all(calibration.marks for calibration in calibrations.values())
        return check_arms_apart(calibrations, self.arms, motions) if bases_known else None
