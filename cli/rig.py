"""The commands for a real rig: `rig init`, `check`, `calibrate`, `home`, `park` and `conform`."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from showharness.cli.common import print_report
from showharness.errors import ShowHarnessError

if TYPE_CHECKING:
    from showharness.interpreters.rig.real_spec import RealRigSpec


@dataclass(frozen=True)
class RigInitCommand:
    """Write a rig file to fill in."""

    kind: Positional[str]
    """The kind of rig: franka, piper, or piper-dual for two Piper arms."""
    out: Path
    """The TOML file to write."""
    rehearsal: bool = False
    """Fill in the rig file with simulated arms and cameras, to try every command with no
    hardware."""

    def run(self) -> None:
        from showharness.interpreters.setup.init import write_rig_file

        write_rig_file(self.kind, self.out, self.rehearsal)
        check = f"showharness rig check --rig {shlex.quote(str(self.out))}"
        if self.rehearsal:
            print(f"{self.out} is complete. Run: {check}")
        else:
            print(f"Fill in each address and device in {self.out}. Then run: {check}")


@dataclass(frozen=True, kw_only=True)
class _RealRigCommand:
    rig: str
    """The path of a real rig's TOML file, as written by `showharness rig init`."""

    def spec(self, arm: str | None = None) -> "RealRigSpec":
        """Read the rig file, and refuse a simulated rig."""
        from showharness.interpreters.rig import read_rig

        spec = read_rig(self.rig, arm)
        if spec is None:
            raise ShowHarnessError(
                f"{self.rig} is simulated. `showharness rig init` writes a real rig's file."
            )
        return spec


@dataclass(frozen=True, kw_only=True)
class _ArmCommand(_RealRigCommand):
    arm: str | None = None
    """On a rig with two arms, the only arm to use: left or right. By default, all arms are used."""


@dataclass(frozen=True, kw_only=True)
class RigCheckCommand(_ArmCommand):
    """Test the SDK, the connection, the cameras and the limits. Nothing moves."""

    json: bool = False
    """Print the results as one JSON object instead of as text."""

    def run(self) -> None:
        from showharness.interpreters.rig.hardware import check_idle_arms
        from showharness.interpreters.setup.check import RigChecker

        spec = self.spec(self.arm)
        checker = RigChecker(spec)
        findings = checker.run() + check_idle_arms(spec)
        lines = []
        for finding in findings:
            status = "ok  " if finding.ok else "FAIL"
            lines.append(f"{status}  {finding.name}: {finding.detail}")
        snapshot = spec.path.with_suffix(".check.png") if checker.pictures else None
        if snapshot:
            checker.write_snapshot(snapshot)
            lines.append(f"What each camera sees: {snapshot}")
        failed = sum(not finding.ok for finding in findings)
        checks = [asdict(finding) for finding in findings]
        fields = {"ok": not failed, "checks": checks, "snapshot": snapshot and str(snapshot)}
        print_report(fields, "\n".join(lines), self.json)
        if failed:
            raise ShowHarnessError(f"{failed} check(s) failed.")


@dataclass(frozen=True, kw_only=True)
class RigCalibrateCommand(_RealRigCommand):
    """Measure what is missing: table height, workspace, home and park poses, move directions."""

    cameras: bool = False
    """Use this flag after a camera has moved. It measures again in which direction each move goes,
    and takes new reference pictures, which are used to detect a moved camera."""
    again: bool = False
    """Discard the calibration and measure everything again. A complete calibration is backed up
    first."""
    identify: bool = False
    """Confirm which physical arm is at each address, for example after you replace a USB-to-CAN
    adapter. Only the grippers move."""
    geometry: bool = False
    """Also find each camera's pose and lens, so that the recorder can draw arrows and a landing
    mark on its picture. The arms move by themselves, after you confirm."""

    def run(self) -> None:
        from showharness.deploy.rig_setup import complete_calibration, identify_arms

        spec = self.spec()
        if self.identify:
            identify_arms(spec)
        complete_calibration(spec, redo_cameras=self.cameras, redo_everything=self.again)
        if self.geometry:
            self._measure_geometry(spec)
        print(
            f"The calibration in {spec.calibration_folder} is complete. "
            "--cameras and --again redo it."
        )

    def _measure_geometry(self, spec: "RealRigSpec") -> None:
        from showharness.deploy.terminal import open_terminal
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.geometry import measure_geometry
        from showharness.interpreters.setup.jog import offer_recovery_on_fault

        with (
            RealRig(spec) as rig,
            open_terminal(rig.stop) as operator,
            offer_recovery_on_fault(rig, operator),
        ):
            measure_geometry(rig, operator)


@dataclass(frozen=True, kw_only=True)
class RigHomeCommand(_ArmCommand):
    """Recover from a fault, and move the arms to their home poses, where episodes start."""

    def run(self) -> None:
        from showharness.deploy.rig_setup import open_supervised_rig
        from showharness.interpreters.setup.poses import go_home

        with open_supervised_rig(self.spec(self.arm)) as (rig, operator):
            go_home(rig, operator)
        print("Home.")


@dataclass(frozen=True, kw_only=True)
class RigParkCommand(_ArmCommand):
    """Move the arms to their park (resting) poses, where a Piper's motors can be switched off."""

    def run(self) -> None:
        from showharness.deploy.rig_setup import open_supervised_rig
        from showharness.interpreters.setup.poses import park

        with open_supervised_rig(self.spec(self.arm)) as (rig, operator):
            park(rig, operator)
        print("Parked.")


@dataclass(frozen=True, kw_only=True)
class RigConformCommand(_ArmCommand):
    """Run the conformance suite, which every arm's driver must pass. The arms move."""

    def run(self) -> None:
        from showharness.deploy.rig_setup import open_supervised_rig
        from showharness.interpreters.setup.conform import run_conformance_suite

        with open_supervised_rig(self.spec(self.arm)) as (rig, operator):
            run_conformance_suite(rig, operator)
        print("Every check passed.")
