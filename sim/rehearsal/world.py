"""Runs a rehearsal's physics in real time on a thread, and pauses it while nothing moves.

A rehearsal is a simulated rig on which you practise the commands for real hardware.
A prop is an object on the table. An item is a prop that an arm can pick up. "The table's file"
is `table.json`, which stores the poses of the items. The user deletes it to reset the items.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from showharness.errors import Fault, one_line
from showharness.sim.rehearsal.scene import (
    FIXTURE_POSITIONS,
    ITEM_POSITIONS,
    RigKind,
    build_rehearsal_model,
    rehearsal_spec,
)
from showharness.sim.rehearsal.servos import ArmServos
from showharness.sim.rehearsal.state import ArmsFile, TableFile
from showharness.sim.tabletop.world import World

MAX_CATCH_UP_S = 0.02
"""The most time to simulate at once. On a busy computer, the simulation runs slower instead."""
MAX_RESTING_SPEED = 0.005
"""A joint or an item that is faster than this, in m/s or rad/s, keeps the physics running."""
PAUSE_AFTER_S = 0.1
"""The physics pauses when nothing has moved for this much simulated time."""
FILE_POLL_S = 0.25
"""While paused, the thread checks this often whether the user has deleted the table's file."""


class LiveWorld:
    """The simulated world that a rehearsal's arms and cameras share.

    It starts from the state files in `folder`, and saves them each time that it comes to rest.
    Other threads must use it inside `reading` or `commanding`, which hold its lock.
    """

    def __init__(self, folder: Path, kind: RigKind) -> None:
        self.folder = folder
        self.kind = kind
        self.spec = rehearsal_spec(kind)
        self._world = World(build_rehearsal_model(self.spec))
        self.model = self._world.model
        self.data = self._world.data
        self.arms = {
            name: ArmServos(self.model, self.data, name, arm)
            for name, arm in self.spec.arms.items()
        }
        self.command_count = 0
        """Goes up at each command, so that a camera can tell whether one came during rendering."""
        self._lock = threading.Condition()
        self._closed = False
        self._error_message: str | None = None
        self._saved_table: TableFile | None = None
        self._pause_time = 0.0
        """The simulated time at which the physics pauses, unless something moves before then."""

        self._reset_table()
        self._restore()
        self._step(1)
        self._save()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Stop the physics during the `with` block. Raise a `Fault` if the physics has failed."""
        with self._lock:
            if self._error_message:
                raise Fault(self._error_message)
            yield

    @contextmanager
    def commanding(self) -> Iterator[None]:
        """Hold the lock while the `with` block commands an arm, and then resume the physics."""
        with self.reading():
            yield
            self.command_count += 1
            self._keep_running()

    def is_moving(self) -> bool:
        """Return whether any arm is carrying out a command."""
        return any(arm.is_moving() for arm in self.arms.values())

    def close(self) -> None:
        """Stop the thread, and wait until it has ended."""
        with self._lock:
            self._closed = True
            self._lock.notify()
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._closed:
                has_advanced = self._simulate_until_rest()
                if has_advanced or self._closed:
                    self._save()
                self._wait_for_command()
        except Exception as error:  # `reading` raises it in the threads of the arms and cameras
            self._error_message = (
                f"The rehearsal has stopped: {one_line(error)}. Check that {self.folder} can be "
                "written to, and start again."
            )

    def _simulate_until_rest(self) -> bool:
        """Keep up with the wall clock until nothing moves. Return whether any step was taken."""
        start_time = self.data.time
        timestep = self.model.opt.timestep
        simulated_until = time.monotonic()  # the wall-clock time that the physics has reached
        while self.data.time < self._pause_time and not self._closed:
            time.sleep(timestep)
            now = time.monotonic()
            simulated_until = max(simulated_until, now - MAX_CATCH_UP_S)
            steps = int((now - simulated_until) / timestep)
            if steps:
                with self._lock:
                    self._step(steps)
                simulated_until += steps * timestep
        return bool(self.data.time > start_time)

    def _step(self, steps: int) -> None:
        for _ in range(steps):
            for arm in self.arms.values():
                arm.update_targets()
            mujoco.mj_step(self.model, self.data)
            mujoco.mj_rnePostConstraint(self.model, self.data)  # sums each body's contact forces
            for arm in self.arms.values():
                arm.measure_force()
        mujoco.mj_kinematics(self.model, self.data)  # mj_step leaves the poses one step out of date
        if self.is_moving() or np.abs(self.data.qvel).max() > MAX_RESTING_SPEED:
            self._keep_running()

    def _keep_running(self) -> None:
        """Delay the next pause, and wake the thread if it is paused."""
        with self._lock:
            self._pause_time = self.data.time + PAUSE_AFTER_S
            self._lock.notify()

    def _wait_for_command(self) -> None:
        """Wait for up to `FILE_POLL_S`, and then check whether the table's file was deleted."""
        with self._lock:
            self._lock.wait_for(
                lambda: self._closed or self.data.time < self._pause_time, FILE_POLL_S
            )
        if not (self.folder / TableFile.NAME).exists():
            self._save()

    def _reset_table(self) -> None:
        """Put all props at their starting positions."""
        for prop, xy in (ITEM_POSITIONS | FIXTURE_POSITIONS).items():
            self._world.place(prop, xy)
        for item in ITEM_POSITIONS:
            self.data.joint(item.name).qvel = 0
        self._keep_running()

    def _restore(self) -> None:
        """Put the arms and the items where the state files say, if those files exist."""
        arms_file = ArmsFile.read(self.folder)
        if arms_file:
            saved_counts = {name: len(posture.joints) for name, posture in arms_file.arms.items()}
            joint_counts = {name: len(arm.joints()) for name, arm in self.arms.items()}
            if saved_counts != joint_counts:
                raise Fault(
                    f"{self.folder / ArmsFile.NAME} has other arms than a {self.kind}. "
                    "Delete it, or correct kind in the rig file."
                )
            for name, posture in arms_file.arms.items():
                self.arms[name].restore(posture)
        table_file = TableFile.read(self.folder)
        if table_file:
            for item in ITEM_POSITIONS:
                if item.name in table_file.items:
                    self.data.joint(item.name).qpos = table_file.items[item.name]

    def _save(self) -> None:
        """Write the state files. If the user has deleted the table's file, reset the table."""
        with self._lock:
            if not (self.folder / TableFile.NAME).exists():
                self._reset_table()
                self._saved_table = None
            postures = {name: arm.posture() for name, arm in self.arms.items()}
            poses = {
                item.name: tuple(self.data.joint(item.name).qpos.round(6))
                for item in ITEM_POSITIONS
            }
        table_file = TableFile(items=poses)
        # Write the table's file only after a change, because the user may have just deleted it,
        # and a write would undo that deletion.
        if table_file != self._saved_table:
            table_file.write(self.folder)
            self._saved_table = table_file
        ArmsFile(arms=postures).write(self.folder)
