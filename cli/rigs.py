"""`rig init`, `check`, `calibrate`, `home`, `park` and `conform`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from showharness.asking import Operator, confirm
from showharness.cli.common import report
from showharness.errors import ShowHarnessError
from showharness.progress import say

if TYPE_CHECKING:
    from showharness.interpreters.rig.real import RealRig
    from showharness.interpreters.rig.real_spec import RealSpec
    from showharness.interpreters.setup.calibrate import Bench


@dataclass(frozen=True)
class Init:
    """Write a rig file to fill in."""

    kind: Positional[str]
    """franka, piper or piper-dual."""
    out: Path
    """The TOML file to write."""
    rehearsal: bool = False
    """Fill it in with simulated arms and cameras, to try every command with no hardware."""

    def run(self) -> None:
        from showharness.interpreters.setup.init import write_rig_file

        write_rig_file(self.kind, self.out, self.rehearsal)
        check = f"showharness rig check --rig {shlex.quote(str(self.out))}"
        if self.rehearsal:
            print(f"{self.out} is complete, and docs/rehearsal.md has the steps. Run: {check}")
        else:
            print(f"Fill in each address and device in {self.out}. Then run: {check}")


@dataclass(frozen=True, kw_only=True)
class _OnRealRig:
    rig: str
    """A real rig's TOML file."""

    def spec(self, arm: str | None = None) -> "RealSpec":
        from showharness.interpreters.rig import read_rig

        if (spec := read_rig(self.rig, arm)) is None:
            raise ShowHarnessError(
                f"{self.rig} is simulated. `showharness rig init` starts a real one."
            )
        return spec


@dataclass(frozen=True, kw_only=True)
class _OnArms(_OnRealRig):
    arm: str | None = None
    """left or right, to use one arm of two."""


@dataclass(frozen=True, kw_only=True)
class Check(_OnArms):
    """Test the SDK, the connection, the cameras and the limits. Nothing moves."""

    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.interpreters.rig.hardware import check_idle
        from showharness.interpreters.setup.check import Inspection

        findings = (inspection := Inspection(spec := self.spec(self.arm))).run() + check_idle(spec)
        lines = [f"{'ok  ' if f.ok else 'FAIL'}  {f.name}: {f.detail}" for f in findings]
        snapshot = spec.path.with_suffix(".check.png") if inspection.pictures else None
        if snapshot:
            inspection.write_snapshot(snapshot)
            lines.append(f"What each camera sees: {snapshot}")
        failed = sum(not finding.ok for finding in findings)
        checks = [asdict(finding) for finding in findings]
        fields = {"ok": not failed, "checks": checks, "snapshot": snapshot and str(snapshot)}
        report(fields, "\n".join(lines), self.json)
        if failed:
            raise ShowHarnessError(f"{failed} check(s) failed.")


@dataclass(frozen=True, kw_only=True)
class Calibrate(_OnRealRig):
    """Measure the table, the workspace, home, park and the directions: whichever are missing."""

    cameras: bool = False
    """Find the directions and take the pictures again, after a camera has moved."""
    again: bool = False
    """Measure everything again."""
    identify: bool = False
    """Confirm which arm is which, as after replacing an adapter. Only the grippers move."""

    def run(self) -> None:
        from showharness.interpreters.setup.calibrate import calibrate, forget, open_bench
        from showharness.interpreters.setup.identify import identify

        spec = self.spec()
        if self.identify:
            with open_bench(spec, any_identity=True, cameras=False) as bench, _attended(bench) as t:
                identify(bench, t)
        if self.cameras or self.again or spec.uncalibrated():
            with open_bench(spec, any_identity=self.again) as bench, _attended(bench) as terminal:
                if self.cameras or self.again:
                    forget(spec, everything=self.again)
                calibrate(bench, terminal)
        print(f"The calibration in {spec.folder} is complete. --cameras and --again renew it.")


@dataclass(frozen=True, kw_only=True)
class Home(_OnArms):
    """Recover from a fault, and bring the arms to where episodes start."""

    def run(self) -> None:
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.poses import go_home

        with RealRig(self.spec(self.arm), cameras=False) as rig, _attended(rig) as terminal:
            go_home(rig, terminal)
        print("Home.")


@dataclass(frozen=True, kw_only=True)
class Park(_OnArms):
    """Bring the arms to their park poses, where a Piper's motors can be switched off."""

    def run(self) -> None:
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.poses import park

        with RealRig(self.spec(self.arm), cameras=False) as rig, _attended(rig) as terminal:
            park(rig, terminal)
        print("Parked.")


@dataclass(frozen=True, kw_only=True)
class Conform(_OnArms):
    """Run the conformance suite, which every arm's driver must pass. The arms move."""

    def run(self) -> None:
        from showharness.interpreters.conformance import CHECKS, Conformance
        from showharness.interpreters.rig.real import RealRig
        from showharness.interpreters.setup.poses import go_home

        with RealRig(self.spec(self.arm), cameras=False) as rig, _attended(rig) as terminal:
            go_home(rig, terminal)
            if not confirm(terminal, "Each arm will make about 170 moves. Is the table clear?"):
                raise ShowHarnessError("Stopped at your word. The arm is held.")
            for index, name in enumerate(rig.arms):
                for check in CHECKS:
                    say(f"{name}: {check.__name__.replace('_', ' ')}")
                    check(Conformance(rig, index))
        print("Every check passed.")


@contextmanager
def _attended(rig: "RealRig | Bench") -> Iterator[Operator]:
    from showharness.deploy.terminal import attended
    from showharness.interpreters.setup.jog import offering_recovery

    with attended(rig.stop) as terminal, offering_recovery(rig, terminal):
        yield terminal
