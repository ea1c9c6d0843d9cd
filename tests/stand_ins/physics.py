"""The world in which the stand-ins move: our tabletop, with friction and a rigid obstacle."""

from dataclasses import dataclass

import mujoco
import numpy as np

from showharness.sim.tabletop.arm import SimArm
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.spec import SimSpec
from showharness.sim.tabletop.task_lookup import find_task
from showharness.sim.tabletop.world import World
from stand_ins.board import TRAIL, TRAIL_MS

AWAY = (0, 0, -5, 1, 0, 0, 0)


@dataclass(frozen=True)
class Estimates:
    """Factors on what nobody has measured on a real arm."""

    stiffness: float = 1
    mass: float = 1
    torque: float = 1
    """Of the torque or the force that the firmware reports."""


class Obstacle:
    @staticmethod
    def add_to(scene):
        body = scene.worldbody.add_body(name="obstacle", mocap=True, pos=AWAY[:3])
        body.add_geom(name="obstacle", type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.025,) * 3)


class Physics:
    def __init__(self, rig, task, board, friction=0.0, mass=1):
        spec, self.board = SimSpec.read(rig), board.view(np.ndarray)
        props = (*find_task(task, len(spec.arms))[1].props, Obstacle)
        self.world = world = World(build_scene(spec, props))
        self.model, self.data = model, data = world.model, world.data
        self.arms = [SimArm(world, name, arm) for name, arm in spec.arms.items()]
        hinges = model.jnt_dofadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]
        model.dof_frictionloss[hinges] = np.resize(friction, len(hinges))
        of_arm = np.array(["/" in model.body(b).name for b in range(model.nbody)])
        model.body_mass[of_arm] *= mass
        model.body_inertia[of_arm] *= mass
        mujoco.mj_setConst(model, data)
        for arm in self.arms:
            arm.place(np.array(arm.spec.home))
        self.tool = model.site(f"{self.arms[0].name}/tool")
        own = model.body_rootid == model.body_rootid[self.tool.bodyid[0]]
        self.own_geoms, self.own_bodies = own[model.geom_bodyid], own
        self.count = len(self.arms[0].state().joints)
        self.force = np.zeros(3)
        world.refresh()

    def step(self, count=1):
        """Returns whether the scene was laid out anew."""
        board, data = self.board, self.data
        if anew := bool(board["lay_out"]):
            data.qpos[:], data.qvel[:] = board["layout"][: self.model.nq], 0
        ticks = int(board["ticks"]) + count * round(1000 * self.model.opt.timestep)
        rows = range(int(board["ticks"]) // TRAIL_MS + 1, ticks // TRAIL_MS + 1)
        if anew or rows:
            fixtures = board["fixtures"][-self.model.nmocap :]
            data.mocap_pos[:], data.mocap_quat[:] = fixtures[:, :3], fixtures[:, 3:]
        self._press_spring()
        mujoco.mj_step(self.model, data, count)
        mujoco.mj_rnePostConstraint(self.model, data)
        self.force = data.cfrc_ext[self.own_bodies, 3:].sum(axis=0)
        board["force"] = force = np.sqrt(self.force @ self.force)
        board["peak"] = max(board["peak"], force)
        if anew or rows:
            board["qpos"][: self.model.nq] = data.qpos
            board["trail"][np.array(rows, int) % TRAIL] = data.qpos[:7]
        board["ticks"] = ticks
        if anew:
            board["lay_out"] = False
        return anew

    def _press_spring(self):
        """As a button or a sprung drawer would push on the hand."""
        stiffness, *normal, offset = self.board["spring"]
        if stiffness or self.data.xfrc_applied.any():
            depth = max(0, offset - self.data.site_xpos[self.tool.id] @ normal)
            self.data.xfrc_applied[self.tool.bodyid[0], :3] = stiffness * depth * np.array(normal)
