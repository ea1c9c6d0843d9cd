"""The MuJoCo world of the simulated Franka and Piper: our tabletop, with friction and an obstacle.

Each step reads the scene that the test asks for from the board, and writes the true state back.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from showharness.sim.tabletop.arm import SimArm
from showharness.sim.tabletop.scene import build_scene
from showharness.sim.tabletop.spec import SimSpec
from showharness.sim.tabletop.task_lookup import find_task
from showharness.sim.tabletop.world import World
from stand_ins.board import TRAIL_INTERVAL_MS, TRAIL_LENGTH

OUT_OF_SCENE_POSE = (0, 0, -5, 1, 0, 0, 0)
"""A position and a quaternion far below the table, for a fixed body that is not in use."""


@dataclass(frozen=True)
class EstimateFactors:
    """Factors that scale the values that nobody has measured on a real arm.

    Tests vary them to show that a result does not depend on a lucky estimate.
    """

    stiffness: float = 1
    mass: float = 1
    torque: float = 1
    """Scales the torque or the force that the firmware reports."""


class ObstacleProp:
    """A rigid 5 cm cube that nothing can push. The board's last `fixtures` row is its pose."""

    @staticmethod
    def add_to(scene):
        body = scene.worldbody.add_body(name="obstacle", mocap=True, pos=OUT_OF_SCENE_POSE[:3])
        body.add_geom(name="obstacle", type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.025,) * 3)


class StandInPhysics:
    """The scene of a simulated rig and a task. Contact is measured on its first arm.

    Args:
        friction: The friction of the joints in Nm, as one number or one for each joint of an arm.
        mass: A factor that scales the arms' masses and inertias.
    """

    def __init__(self, rig, task, board, friction=0.0, mass=1):
        spec = SimSpec.read(rig)
        self.board = board.view(np.ndarray)  # a plain array is faster to index than a memmap
        props = (*find_task(task, len(spec.arms))[1].props, ObstacleProp)
        self.world = world = World(build_scene(spec, props))
        self.model = model = world.model
        self.data = world.data
        self.arms = [SimArm(world, name, arm) for name, arm in spec.arms.items()]
        hinges = model.jnt_dofadr[model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE]
        model.dof_frictionloss[hinges] = np.resize(friction, len(hinges))
        is_arm_body = np.array(["/" in model.body(body).name for body in range(model.nbody)])
        model.body_mass[is_arm_body] *= mass
        model.body_inertia[is_arm_body] *= mass
        mujoco.mj_setConst(model, self.data)
        for arm in self.arms:
            arm.place(np.array(arm.spec.home))
        self.tool = model.site(f"{self.arms[0].name}/tool")
        self.is_first_arm_body = model.body_rootid == model.body_rootid[self.tool.bodyid[0]]
        self.is_first_arm_geom = self.is_first_arm_body[model.geom_bodyid]
        self.joint_count = len(self.arms[0].state().joints)
        self.force = np.zeros(3)
        """The external force on the first arm, in newtons in the world's frame."""
        world.refresh()

    def step(self, count=1):
        """Simulate `count` time steps, and return whether a new layout was applied first."""
        board, data = self.board, self.data
        has_new_layout = bool(board["lay_out"])
        if has_new_layout:
            data.qpos[:] = board["layout"][: self.model.nq]
            data.qvel[:] = 0
        start_ms = int(board["ticks"])
        end_ms = start_ms + count * round(1000 * self.model.opt.timestep)
        trail_rows = range(start_ms // TRAIL_INTERVAL_MS + 1, end_ms // TRAIL_INTERVAL_MS + 1)
        # To keep most steps short, poses are exchanged only when a row of the trail is due.
        exchanges_poses = has_new_layout or bool(trail_rows)
        if exchanges_poses:
            fixtures = board["fixtures"][-self.model.nmocap :]
            data.mocap_pos[:], data.mocap_quat[:] = fixtures[:, :3], fixtures[:, 3:]
        self._apply_spring_force()
        mujoco.mj_step(self.model, data, count)
        mujoco.mj_rnePostConstraint(self.model, data)  # computes `cfrc_ext`
        self.force = data.cfrc_ext[self.is_first_arm_body, 3:].sum(axis=0)
        board["force"] = force = np.sqrt(self.force @ self.force)
        board["peak"] = max(board["peak"], force)
        if exchanges_poses:
            board["qpos"][: self.model.nq] = data.qpos
            board["trail"][np.array(trail_rows, int) % TRAIL_LENGTH] = data.qpos[:7]
        board["ticks"] = end_ms
        if has_new_layout:
            board["lay_out"] = False
        return has_new_layout

    def _apply_spring_force(self):
        """Push the hand out of the board's `spring` plane, as a button or a sprung drawer would."""
        stiffness, *normal, offset = self.board["spring"]
        if stiffness or self.data.xfrc_applied.any():
            depth = max(0, offset - self.data.site_xpos[self.tool.id] @ normal)
            self.data.xfrc_applied[self.tool.bodyid[0], :3] = stiffness * depth * np.array(normal)
