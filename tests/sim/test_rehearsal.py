"""The rehearsal, with the keys that docs/rehearsal.md gives. Its clock runs fast here."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from stand_ins.in_memory_rig import execute_step
from stand_ins.lab import wait_until

from showharness import ShowHarnessError, Unit
from showharness.data.episodes import read_episodes
from showharness.deploy.terminal import TerminalOperator
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.cameras.stream import CameraStream
from showharness.interpreters.rig import read_rig
from showharness.interpreters.rig.calibration import Calibration, write_picture
from showharness.interpreters.rig.real import RealRig
from showharness.interpreters.setup.init import write_rig_file
from showharness.interpreters.setup.jog import JOG_KEYS
from showharness.sim.cameras import MujocoCameras
from showharness.sim.rehearsal import world
from showharness.sim.rehearsal.arm import RehearsalArm
from showharness.sim.rehearsal.servos import ArmServos
from showharness.sim.rehearsal.sharing import shared_world
from showharness.sim.rehearsal.state import ArmsFile, TableFile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="real rigs need Linux")
PAGE = (Path(__file__).parents[2] / "docs/rehearsal.md").read_text(encoding="utf-8")
FIXTURES = Path(__file__).parents[1] / "fixtures"
COLUMNS = {"franka": [1], "piper-dual": [3, 4]}
TASK = "Lift the red cube."


@pytest.fixture(autouse=True)
def _fast_clock(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 20 * time.monotonic(), sleep=time.sleep)
    monkeypatch.setattr(world, "time", clock)
    monkeypatch.setattr(
        "showharness.interpreters.cameras.stream.FROZEN_TIMEOUT_S", 30
    )  # if drawing lags
    monkeypatch.delenv("DISPLAY", raising=False)


def rows(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line.strip("|").split("|") for line in section.splitlines() if line[:2] == "| "][1:]


def keys_in(cell):
    presses = re.findall(r"`(\w)`(?:\S(\d+))?|(Space)", cell)
    return "".join(" " if space else key.lower() * int(times or 1) for key, times, space in presses)


def type_calibration(monkeypatch, kind):
    cells = [row[column] for column in COLUMNS[kind] for row in rows("Calibrate")]
    keys = iter("".join(f"{keys_in(cell)}\n" for cell in cells if cell.strip()))
    monkeypatch.setattr(
        TerminalOperator, "choose", lambda _, __, valid: "y" if valid == "yn" else next(keys)
    )


def record_lift(file, data, arms):
    with RecordSettings(str(file), TASK, data).open() as arbiter:
        for key in keys_in(rows("Record")[arms - 1][1]):
            if key in "12":
                arbiter.set_scale(int(key) / 2)
            else:
                action = (JOG_KEYS.get(key, Unit.GRASP), Unit.STILL)[:arms]
                move = arbiter.press(action)
                assert move.result == "ok", move
        arbiter.save(success=True)


def saved(file, name):
    return json.loads((file.with_suffix(".world") / f"{name}.json").read_text())


def cube(file):
    return saved(file, "table")["items"]["red cube"][:3]


def new(tmp_path, kind, name="rig"):
    write_rig_file(kind, file := tmp_path / f"{name}.toml", rehearsal=True)
    return file


def connected(file, arm="arm"):
    return closing(RehearsalArm(read_rig(file).arms[arm]))


def go(arm, joints, seconds=1):
    arm.move(joints, seconds)
    wait_until(lambda: not arm.moving())


def lowered(arm, metres):
    goal = arm.chain.frames(arm.joints())[-1]
    goal[2, 3] -= metres
    return arm.chain.solve(goal, arm.joints())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["franka", "piper-dual"])
def test_the_whole_job(kind, cli, refusal, monkeypatch, tmp_path):
    file, data = tmp_path / "rig.toml", tmp_path / "data"
    cli(f"rig init {kind} --rehearsal --out", file)
    quick = "width = 200\nheight = 150\nlatency = 0.05"
    file.write_text(file.read_text().replace("width = 400\nheight = 300", quick))
    assert "1 check(s) failed" in refusal("rig check --rig", file)
    type_calibration(monkeypatch, kind)
    cli("rig calibrate --rig", file)
    for arm in read_rig(file).arms:
        riser = 0 if kind == "franka" else 0.12
        assert read_rig(file).read_calibration(arm).table_z == pytest.approx(-riser, abs=0.004)

    record_lift(file, data, arms=len(COLUMNS[kind]))
    assert cube(file)[2] > 0.08
    cli("rig home --rig", file)
    (file.with_suffix(".world") / "table.json").unlink()
    assert cli("rig check --json --rig", file)["ok"]
    assert cube(file) == pytest.approx([-0.04, 0.1, 0.0175], abs=0.001)
    cli("run --task", TASK, "--rig", file, "--policy", f"replay:{data}/0", "--out", data)
    assert cube(file)[2] > 0.08
    assert [episode.header.outcome.success for episode in read_episodes(data)] == [True, True]

    cli("rig park --rig", file)
    for name, arm in saved(file, "arms")["arms"].items():
        assert arm["joints"] == pytest.approx(read_rig(file).read_calibration(name).park, abs=0.01)


@pytest.mark.slow
def test_the_measured_geometry_projects_as_mujoco_does(cli, monkeypatch, tmp_path):
    file = new(tmp_path, "franka")
    quick = "width = 240\nheight = 240\nlatency = 0.05"
    file.write_text(file.read_text().replace("width = 400\nheight = 300", quick))
    spec = read_rig(file)
    stored = Calibration.read(FIXTURES / "real-rig-v3.calibration").arms["arm"]
    spec.update_calibration("arm", **dict(stored) | {"cameras": {}})
    with connected(file) as arm:
        go(arm, np.array(stored.home))
        for name, settings in spec.cameras.items():
            with closing(CameraStream(name, settings)) as camera:
                write_picture(spec.picture_path(name), camera.read())
    monkeypatch.setattr(TerminalOperator, "choose", lambda *_: "y")
    cli("rig calibrate --geometry --rig", file)

    with RealRig(spec) as rig, shared_world(spec.arms["arm"].address, "franka") as (live, _):
        assert rig.is_at_home()
        truth = MujocoCameras(live.model, live.data)
        for unit in (Unit.MV_LEFT, Unit.RT_YAW_CW, Unit.MV_DOWN):
            assert execute_step(rig, unit)
        for x, y in [rig.setpoints[0].position[:2], (0.46, 0.06), (0.56, -0.06)]:
            for name, in_model in live.spec.cameras.items():
                with live.reading():  # the base is at x = 0.512, and faces the origin
                    expected = truth.project(in_model, np.array([0.512 - x, -y, 0.015]))
                found = rig.cameras[name].project(np.array([x, y, 0.015]), 0)
                assert found == pytest.approx(expected, abs=3 / 240)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("franka", "arm"), ("piper-dual", "right")])
def test_the_flange_and_the_force_are_in_the_bases_frame(kind, name, tmp_path):
    with connected(new(tmp_path, kind), name) as arm:
        go(arm, arm.chain.ready)
        assert arm.flange() == pytest.approx(arm.chain.frames(arm.joints())[-1], abs=1e-5)
        assert arm.force().newtons < 0.01
        tips = 0.385 if kind == "franka" else 0.2156
        go(arm, lowered(arm, tips - 0.01), 3)
        go(arm, lowered(arm, 0.012))
        assert arm.force().vector[2] > max(20, arm.force().newtons / 2)


@pytest.mark.slow
def test_the_knock_of_fingers_that_close_off_centre_never_reads_as_a_collision(
    monkeypatch, tmp_path
):
    readings, measure = [], ArmServos.measure_force

    def measure_and_read(servos):  # as if the arm were polled after every step of the physics
        measure(servos)
        readings.append(np.linalg.norm(servos.force()))

    monkeypatch.setattr(ArmServos, "measure_force", measure_and_read)
    for off_centre in (0.004, 0.008, 0.012, 0.016):
        file = new(tmp_path, "franka", f"rig-{off_centre}")
        items = {"red cube": [0, off_centre, 0.0175, 1, 0, 0, 0]}
        (file.with_suffix(".world") / "table.json").write_text(json.dumps({"items": items}))
        with connected(file) as arm:
            go(arm, lowered(arm, arm.flange()[2, 3] - 0.125), 2)
            arm.grip(True)
            wait_until(lambda arm=arm: not arm.moving())
            assert arm.width() == pytest.approx(0.035, abs=0.005)
    assert 1 < max(readings) < 15  # the default max_force


@pytest.mark.slow
def test_a_hold_cuts_into_a_move_and_the_next_command_finds_the_arm_there(tmp_path):
    with connected(file := new(tmp_path, "piper")) as arm:
        assert arm.joints() == pytest.approx(arm.rest, abs=1e-3)
        arm.move(arm.chain.ready, 100)
        wait_until(lambda: arm.joints()[1] > 0.01)
        arm.hold()
        held = arm.joints()
        assert not arm.moving()
    with connected(file) as arm:
        assert arm.joints() == pytest.approx(held, abs=1e-3)
        assert held[1] < arm.chain.ready[1] - 0.1


def test_a_camera_shows_the_arm_after_a_move_and_keeps_that_picture_in_a_file(tmp_path):
    settings = read_rig(file := new(tmp_path, "piper")).cameras["scene"]
    with connected(file) as arm, closing(CameraStream("scene", settings)) as camera:
        folded = camera.read().astype(int)
        go(arm, arm.chain.ready)
        camera.discard_earlier_pictures()
        unfolded = camera.read().astype(int)
    assert np.abs(unfolded - folded).max() > 100
    assert np.abs(unfolded - np.array(Image.open(tmp_path / "rig.world/scene.png"))).max() == 1


def test_deleting_its_file_lays_the_table_while_the_arm_stays(tmp_path):
    file, table = new(tmp_path, "piper"), tmp_path / "rig.world/table.json"
    table.write_text('{"version": 1, "items": {"red cube": [0.1, 0.2, 0.0175, 1, 0, 0, 0]}}')
    with connected(file) as arm:
        go(arm, arm.chain.ready)
        wait_until(lambda: saved(file, "arms")["arms"]["arm"]["joints"][1] > 1)
        assert cube(file)[:2] == pytest.approx([0.1, 0.2], abs=0.001)
        table.unlink()
        wait_until(table.exists)
        assert cube(file)[:2] == pytest.approx([-0.04, 0.1], abs=0.001)
        assert arm.joints() == pytest.approx(arm.chain.ready, abs=1e-3)


def test_a_version_1_world_opens_whole():
    folder = FIXTURES / "rehearsal-v1"
    for kind in (ArmsFile, TableFile):
        stored = json.loads((folder / kind.NAME).read_text())
        assert kind.read(folder).model_dump(mode="json") == stored


def test_a_new_file_gets_a_new_world_even_under_an_old_name(tmp_path):
    old = new(tmp_path, "piper", 'a "Käfer"').rename(tmp_path / "old.toml")
    with connected(old) as first, connected(new(tmp_path, "piper", 'a "Käfer"')) as second:
        go(first, first.chain.ready)
        assert second.joints() == pytest.approx(second.rest, abs=1e-3)


@pytest.mark.slow
def test_another_process_cannot_open_the_other_arm_of_a_world_in_use(tmp_path):
    check = [sys.executable, "-m", "showharness.cli", "rig", "check", "--arm", "right", "--rig"]
    with connected(file := new(tmp_path, "piper-dual"), "left"):
        other = subprocess.run([*check, file], cwd=tmp_path, capture_output=True, text=True)
    assert "Another showharness is using" in other.stdout


@pytest.mark.parametrize(
    ("name", "old", "new_text", "message"),
    [
        ("rig.toml", 'world/arm"', 'world/left"', "Choose one of: arm"),
        ("rig.toml", "rig.world/", "moved/rig.world/", "Correct them if you have moved it"),
        ("rig.toml", '"piper"', '"franka"', "has other arms than a franka"),
        ("rig.toml", '"piper"', '"ur5"', "'franka', 'piper' or 'piper-dual'"),
        ("rig.world/arms.json", '"version":1', '"version":2', "arms.json is not valid.*Delete it"),
        ("rig.world/table.json", "[", "[0,", "table.json is not valid.*Delete it"),
    ],
)
def test_a_wrong_file_is_named_with_its_fix(name, old, new_text, message, tmp_path):
    with connected(file := new(tmp_path, "piper")):
        pass
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new_text))
    with pytest.raises(ShowHarnessError, match=message):
        connected(file)
