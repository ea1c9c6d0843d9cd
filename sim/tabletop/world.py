"""The physics, and the ground truth that only experts and scoring may read."""

from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Vector
from showharness.sim.tabletop.props import Item, Prop

TICKS = 50
"""A move takes this many control ticks: half to ramp the targets, half to settle."""
STEPS_PER_TICK = 5
STATE = mujoco.mjtState.mjSTATE_INTEGRATION


class World:
    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.goal = np.zeros(model.nu)
        """Where the next `advance` takes the actuators' targets."""
        self.version = 0
        """Counts changes, so that a camera need not draw the same picture twice."""
        of_arm = np.array(["/" in model.body(root).name for root in model.body_rootid])
        self._owners = np.where(of_arm, np.arange(model.nbody), model.body_rootid)[
            model.geom_bodyid
        ]
        """For each geom, the link of an arm or the whole prop that it belongs to."""

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)

    def refresh(self) -> None:
        """Recompute poses and contacts from the joint positions."""
        mujoco.mj_forward(self.model, self.data)
        self.version += 1

    def snapshot(self) -> tuple[Vector, Vector]:
        state = np.empty(mujoco.mj_stateSize(self.model, STATE))
        mujoco.mj_getState(self.model, self.data, state, STATE)
        return state, self.goal.copy()

    def restore(self, snapshot: tuple[Vector, Vector]) -> None:
        state, self.goal[:] = snapshot
        mujoco.mj_setState(self.model, self.data, state, STATE)
        self.refresh()

    def advance(self) -> None:
        """Take every actuator's target to its goal, on all arms at once."""
        start = self.data.ctrl.copy()
        for tick in range(1, TICKS + 1):
            phase = min(1, 2 * tick / TICKS)
            self.data.ctrl[:] = start + (self.goal - start) * phase**2 * (3 - 2 * phase)
            mujoco.mj_step(self.model, self.data, nstep=STEPS_PER_TICK)
        self.refresh()

    def place(self, prop: Prop, xy: Sequence[float] | Vector, yaw: float = 0) -> None:
        """Lay a prop on the table. This is for layouts: during an episode only physics moves it."""
        mocap = self.model.body(prop.name).mocapid[0]
        if not isinstance(prop, Item):
            self.data.mocap_pos[mocap] = (*xy, 0)
            return
        position, quat = (
            (*xy, prop.half[2]),
            Rotation.from_euler("z", yaw).as_quat(scalar_first=True),
        )
        if mocap < 0:
            self.data.joint(prop.name).qpos[:] = (*position, *quat)
        else:
            self.data.mocap_pos[mocap], self.data.mocap_quat[mocap] = position, quat

    def stow(self, item: Item, xy: Sequence[float] | Vector) -> None:
        """Lay an item on the floor under the table, where no camera sees it."""
        self.place(item, xy)
        self.data.joint(item.name).qpos[2] += self.model.geom("floor").pos[2]

    def position(self, prop: Prop) -> Vector:
        return np.array(self.data.body(prop.name).xpos)

    def axes(self, prop: Prop) -> Vector:
        """The prop's x, y and z axes, one a row."""
        return np.array(self.data.body(prop.name).xmat).reshape(3, 3).T

    def loose(self) -> set[str]:
        """The names of all items."""
        free = self.model.jnt_bodyid[self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        return {self.model.body(body).name for body in free}

    def touching(self, prop: Prop) -> set[str]:
        return self.contacts(prop.name)

    def contacts(self, name: str) -> set[str]:
        """The bodies in contact with one. The table's is `world`, an arm's are `ARM/...`."""
        own = self.model.body(name).id
        pairs = self._owners[self.data.contact.geom]
        others = set(pairs[(pairs == own).any(axis=1)].flat) - {own}
        return {self.model.body(body).name for body in others}
