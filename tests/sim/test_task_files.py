import shutil

import mujoco
import numpy as np
import pytest
import trimesh
from packages import EXAMPLES
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies.scripted import ExpertPolicy
from showharness.deploy.rollout import rollout
from showharness.deploy.session import Session
from showharness.interpreters.interpreter import StepSize
from showharness.interpreters.rig import open_rig
from showharness.sim.tabletop.task_file.geometry import CollisionShape

MUG = (EXAMPLES / "mug" / "mug.toml").read_text()
SHELF = 'shape = "box"\nsize = [0.10, 0.10, 0.04]'
TWO_PARTS = """<mujoco><worldbody><light/><geom type="plane" size="1 1 1"/>
<body pos="0.3 0 0.5"><freejoint/><geom type="box" size="0.015 0.03 0.015"/>
<body pos="0 0 0.02"><geom type="capsule" size="0.01 0.005"/></body></body></worldbody></mujoco>"""


@pytest.fixture
def task(tmp_path):
    """Writes the example with some text replaced, beside meshes and models."""
    mug = trimesh.load_mesh(shutil.copy(EXAMPLES / "mug" / "mug.obj", tmp_path))
    mug.export(tmp_path / "text.STL", "stl_ascii")
    mug.export(tmp_path / "binary.stl")
    mug.apply_scale(1000).export(tmp_path / "mm.obj")
    (tmp_path / "parts.xml").write_text(TWO_PARTS)
    (tmp_path / "hinged.xml").write_text(TWO_PARTS.replace("freejoint", "joint"))
    (tmp_path / "empty.obj").write_text("")

    def write(*changes):
        text = MUG
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "Task.toml").write_bytes(text.encode())
        return tmp_path / "Task.toml"

    return write


def successes(rig, file, seeds=range(2)):
    with open_rig(rig, file) as opened:
        opened.cameras = {}
        outcomes = [
            rollout([Session(opened, s)], ExpertPolicy(opened, StepSize()))[0] for s in seeds
        ]
    return sum(outcome.success for outcome in outcomes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rig", "changes"),
    [
        ("sim-franka", ()),
        ("sim-franka", ('mesh = "mug.obj"', 'mjcf = "parts.xml"\nscale = 1.2')),
        (
            "sim-franka",
            (
                'mesh = "mug.obj"',
                'shape = "box"\nsize = [0.1, 0.03, 0.03]',
                'on = "shelf"',
                "held = 0.05",
            ),
        ),
        (
            "sim-franka",
            ('mesh = "mug.obj"', 'shape = "cylinder"\nsize = [0.04, 0.09]', "fixed = true", ""),
        ),
        (
            "sim-piper",
            (
                'mesh = "mug.obj"',
                'shape = "sphere"\nsize = [0.04]',
                " on =",
                " in =",
                '"box"',
                '"tray"',
            ),
        ),
        ("sim-franka", (" on =", " in =", SHELF, 'shape = "tray"\nsize = [0.12, 0.12, 0.1]')),
        ("sim-piper-dual", ("y = [0.08, 0.12]", "y = -0.2", "[-0.15, -0.05]", "[-0.07, -0.05]")),
    ],
)
def test_the_general_expert_does_the_task(rig, changes, task):
    assert successes(rig, task(*changes)) == 2


def test_a_version_1_task_file_opens_whole():
    assert successes("sim-franka", FIXTURES / "task-v1" / "task.toml", range(1)) == 1


def test_layouts_follow_the_ranges_and_the_meshes_own_axes(task):
    """Against the file's own vertices: the handle is at +x, and the middle is that of the box."""
    with open_rig("sim-franka", task("[0, 360]", "[90, 90]")) as rig:
        world, middles = rig.simulator.world, []
        mesh = world.model.mesh(0)
        geom = world.data.geom(int(np.flatnonzero(world.model.geom_dataid == mesh.id)[0]))
        for seed in range(20):
            rig.reset(seed)
            points = geom.xpos + world.model.mesh_vert @ geom.xmat.reshape(3, 3).T
            low, high = points.min(0), points.max(0)
            assert [*(high - low), low[2]] == pytest.approx([0.04, 0.052, 0.045, 0], abs=1e-3)
            assert points[points[:, 1].argmax(), 2] > 0.005
            middles.append((low + high)[:2] / 2)
    assert (np.abs(np.subtract(middles, (0, -0.1))) <= (0.061, 0.051)).all()
    assert (np.ptp(middles, axis=0) > 0.05).all()


def test_an_mjcf_of_collision_geoms_is_drawn_and_its_sites_are_not(task, tmp_path):
    green = '<geom group="3" type="box" size="0.02 0.02 0.02" rgba="0 1 0 1"/>'
    body = f'<body>{green}<site size="0.05" rgba="1 0 0 1"/></body>'
    (tmp_path / "own.xml").write_text(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    with open_rig("sim-franka", task('mesh = "mug.obj"', 'mjcf = "own.xml"')) as rig:
        red, green, blue = np.moveaxis(rig.cameras["scene"].read().astype(int), -1, 0)
    assert (green > red + blue + 50).sum() > 100
    assert not (red > green + blue + 50).any()


@pytest.mark.parametrize("kind", ["box", "sphere", "ellipsoid", "cylinder", "capsule"])
def test_a_geoms_measured_surface_is_where_mujocos_rays_meet_it(kind):
    geom = f'<geom type="{kind}" size="0.03 0.04 0.05" euler="20 30 40"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{geom}</worldbody></mujoco>")
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    solid, down = CollisionShape.from_model(model, data), np.array([0.0, 0, -1])
    for x, y in np.random.default_rng(0).uniform(-0.015, 0.015, (10, 2)):
        fall = mujoco.mj_ray(model, data, np.array([x, y, 1]), down, None, 1, -1, None)
        assert solid.top_at(x, y) == pytest.approx(1 - fall, abs=0.001)


def test_only_resting_on_top_counts(task):
    with open_rig("sim-franka", task()) as rig:
        world, own = rig.simulator.world, rig.simulator.task
        for offset, done in (((0, 0.076, 0), False), ((0, 0, 0.2), False), ((0, 0, 0.04), True)):
            world.place(own.item, world.position(own.target)[:2] + offset[:2], -own.item.model_yaw)
            world.data.joint(own.item.name).qpos[2] += offset[2]
            world.refresh()
            if offset[2] < 0.1:
                world.advance()
            assert rig.succeeded() is done


@pytest.mark.parametrize(
    "changes",
    [
        ('"mug.obj"', '"text.STL"'),
        ('"mug.obj"', '"binary.stl"'),
        ('"mug.obj"', '"mm.obj"\nscale = 0.001'),
        ('"mug.obj"', '"saved é.obj"'),
        (
            "version",
            "\ufeffversion",
            "\n",
            " \r\n\r\n",
            "objects.mug",
            "objects.Mug",
            '"box"',
            '" Box"',
        ),
    ],
)
def test_files_as_people_save_them_give_the_same_object(changes, task, tmp_path):
    lines = (tmp_path / "mug.obj").read_text().splitlines()[1:]
    (tmp_path / "saved é.obj").write_bytes(
        ("\ufeff" + "\r\n".join(lines)).encode() + b"\r\n# W\xfcrfel"
    )
    found = []
    for own in ((), changes):
        with open_rig("sim-franka", task(*own)) as rig:
            item = rig.simulator.task.item
            found.append(
                [*item.half, item.grip_width, item.hollow, *rig.simulator.world.position(item)]
            )
    assert found[1] == pytest.approx(found[0], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (('"mug.obj"', '"mm.obj"'), "52 m across.*millimetres, set scale = 0.001"),
        (("[0.10, 0.10, 0.04]", "[100, 100, 40]"), "shelf is 100 m across"),
        ((SHELF, 'mesh = "mug.obj"\nscale = 3', " on =", " in ="), "shelf is hollow.*convex hull"),
        ((" on =", " in ="), "no hollow in its middle"),
        (('"mug.obj"', '"mug.obj"\nscale = 2.2'), "too wide for the gripper. It is 8. mm"),
        (("[-0.06, 0.06]", "[-0.06, 0.6]"), "place of the mug is out of reach.*x -0.06 to 0.6"),
        (("[0.08, 0.12]", "[0.08, 0.5]"), "place of the shelf is out of reach"),
        (("[-0.15, -0.05]", "0.1", "[-0.06, 0.06]", "0"), "the mug and the shelf overlap"),
        (('on = "shelf"', "held = 5"), "held = 5 is out of reach. It is in metres"),
        (("[0.08, 0.12]", "[8, 12]"), "x and y are in metres"),
        (
            (" on =", " in =", SHELF, 'shape = "tray"\nsize = [0.04, 0.1, 0.04]'),
            "too wide to go in",
        ),
        (("[-0.06, 0.06]", "[0.06, -0.06]"), "lower end of the range first"),
        (('"mug.obj"', '"cup.obj"'), "There is no file.*cup.obj"),
        (('"mug.obj"', '"empty.obj"'), "has 0 faces"),
        (('mesh = "mug.obj"', 'mjcf = "hinged.xml"'), "only rigid objects"),
        (('mesh = "mug.obj"', ""), "exactly one of mesh, mjcf and shape"),
        (("0.10, 0.10, 0.04", "0.1"), r"needs size = \[x, y, z\]"),
        (('on = "shelf"', 'on = "table"'), "success names table"),
        (('on = "shelf"', 'on = "shelf", held = 0.1'), "exactly one of on, in and held"),
        (("fixed", "color = 'red'\nfixed"), "write colour"),
        (("fixed", "colour = 'reddish'\nfixed"), "unknown color"),
        (("version = 1", "version = 2"), "not valid: version"),
    ],
)
def test_a_fault_is_named(changes, message, task):
    with pytest.raises(ShowHarnessError, match=message):
        open_rig("sim-franka", task(*changes))


def test_two_arms_that_share_the_reach_can_be_driven_but_have_no_expert(task, cli, refusal):
    on = "--rig", "sim-piper-dual", "--task", task()
    assert cli("run --policy random --max-steps 1 --json", *on)["steps"] == 1
    assert "No single arm reaches both" in refusal("run --policy expert", *on)


@pytest.mark.slow
def test_an_evaluation_does_not_resume_after_the_file_was_edited(task, tmp_path):
    flags = {"out": tmp_path / "eval", "max_steps": 1, "resume": True}
    evaluate("sim-franka", task(), "random", range(1), **flags)
    assert evaluate("sim-franka", task("\n", "\r\n"), "random", range(2), **flags).episodes == 2
    with pytest.raises(ShowHarnessError, match="another version of the task file"):
        evaluate("sim-franka", task("0.04]", "0.05]"), "random", range(3), **flags)
    assert str(tmp_path) not in (tmp_path / "eval" / "report.json").read_text()
