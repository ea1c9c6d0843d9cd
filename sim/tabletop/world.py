"""Steps the physics, and gives the true state of the scene.

Only the scripted experts and the success tests read the true state. A policy does not.
A prop is an object on the table. An item is a prop that an arm can pick up.
"""

from collections.abc import Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from showharness.interpreters.arms import Vector
from showharness.sim.tabletop.props import Item, Prop

TICKS_PER_MOVE = 50
"""Control ticks in one move. The targets change in the first half. The arms then settle."""
PHYSICS_STEPS_PER_TICK = 5
"""With the model's time step of 2 ms, a tick lasts 10 ms and a move 0.5 s."""
SNAPSHOT_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
"""The part of MuJoCo's state that a snapshot needs in order to replay exactly."""


class World:
    """A MuJoCo model and its state. Positions are in metres, in the world frame."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.goal = np.zeros(model.nu)
        """The value of each actuator's `ctrl` at the end of the next `advance`."""
        self.version = 0
        """Goes up at each `refresh`, so that a camera need not draw the same picture twice."""
        self._geom_owners = _geom_owners(model)

    def reset(self) -> None:
        """Put everything back in the model's default state."""
        mujoco.mj_resetData(self.model, self.data)

    def refresh(self) -> None:
        """Recompute poses and contacts from the joint positions."""
        mujoco.mj_forward(self.model, self.data)
        self.version += 1

    def snapshot(self) -> tuple[Vector, Vector]:
        """Return copies of MuJoCo's state and of `goal`."""
        state = np.empty(mujoco.mj_stateSize(self.model, SNAPSHOT_STATE))
        mujoco.mj_getState(self.model, self.data, state, SNAPSHOT_STATE)
        return state, self.goal.copy()

    def restore(self, snapshot: tuple[Vector, Vector]) -> None:
        """Go back to the moment of a `snapshot`."""
        state, goal = snapshot
        self.goal[:] = goal
        mujoco.mj_setState(self.model, self.data, state, SNAPSHOT_STATE)
        self.refresh()

    def advance(self) -> None:
        """Simulate one move: take all actuators smoothly to `goal`, and let the arms settle."""
        start = self.data.ctrl.copy()
        for tick in range(1, TICKS_PER_MOVE + 1):
            phase = min(1, 2 * tick / TICKS_PER_MOVE)
            # This is the smoothstep curve, which starts and ends at zero speed.
            self.data.ctrl[:] = start + (self.goal - start) * phase**2 * (3 - 2 * phase)
            mujoco.mj_step(self.model, self.data, nstep=PHYSICS_STEPS_PER_TICK)
        self.refresh()

    def place(self, prop: Prop, xy: Sequence[float] | Vector, yaw: float = 0) -> None:
        """Put a prop on the table at once. This is for layouts, not for moving it in an episode.

        Args:
            prop: The prop to place.
            xy: The position of its centre.
            yaw: Its turn about z, in radians. Only an `Item` can be turned.
        """
        mocap_id = self.model.body(prop.name).mocapid[0]  # -1 unless the prop is fixed in place
        if not isinstance(prop, Item):
            self.data.mocap_pos[mocap_id] = (*xy, 0)
            return
        position = (*xy, prop.half[2])
        quat = Rotation.from_euler("z", yaw).as_quat(scalar_first=True)
        if mocap_id < 0:
            self.data.joint(prop.name).qpos[:] = (*position, *quat)
        else:
            self.data.mocap_pos[mocap_id] = position
            self.data.mocap_quat[mocap_id] = quat

    def hide(self, item: Item, xy: Sequence[float] | Vector) -> None:
        """Put an item on the floor under the table, where no camera sees it."""
        self.place(item, xy)
        self.data.joint(item.name).qpos[2] += self.model.geom("floor").pos[2]

    def paint(self, item: Item, colour: Sequence[float] | Vector) -> None:
        """Give an item another colour: red, green and blue, each from 0 to 1."""
        self.model.geom_rgba[self.model.geom_bodyid == self.model.body(item.name).id, :3] = colour

    def position(self, prop: Prop) -> Vector:
        """Return the position of a prop's body. For an item, that is its centre."""
        return np.array(self.data.body(prop.name).xpos)

    def axes(self, prop: Prop) -> Vector:
        """Return a 3 x 3 matrix whose rows are the prop's x, y and z axes in the world frame."""
        return np.array(self.data.body(prop.name).xmat).reshape(3, 3).T

    def loose_item_names(self) -> set[str]:
        """Return the names of all props that can move freely."""
        bodies = self.model.jnt_bodyid[self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        return {self.model.body(body).name for body in bodies}

    def touching(self, prop: Prop) -> set[str]:
        """Return the names of the bodies that touch a prop, as `contacts` gives them."""
        return self.contacts(prop.name)

    def contacts(self, name: str) -> set[str]:
        """Return the names of the bodies that touch the body with this name.

        The table's name is `world`, and the links of an arm are named `ARM/LINK`.
        """
        body_id = self.model.body(name).id
        pairs = self._geom_owners[self.data.contact.geom]  # (contacts, 2) body ids
        pairs_with_body = pairs[(pairs == body_id).any(axis=1)]
        other_ids = set(pairs_with_body.flat) - {body_id}
        return {self.model.body(other_id).name for other_id in other_ids}


def _geom_owners(model: mujoco.MjModel) -> Vector:
    """Return the id of the body that each geom belongs to: an arm's link, or a whole prop."""
    is_arm_link = np.array(["/" in model.body(root).name for root in model.body_rootid])
    body_owners = np.where(is_arm_link, np.arange(model.nbody), model.body_rootid)
    return np.asarray(body_owners[model.geom_bodyid])
