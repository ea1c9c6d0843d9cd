"""A rehearsal's physics. It runs in real time on a thread, and waits while nothing moves."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from showharness.errors import Fault, reason
from showharness.sim.rehearsal.scene import FIXTURES, ITEMS, Kind, build, describe
from showharness.sim.rehearsal.servos import Servos
from showharness.sim.rehearsal.state import ArmsFile, TableFile
from showharness.sim.tabletop.world import World

MAX_CATCH_UP_S = 0.02
"""On a busy computer, simulated time falls behind rather than jump by more than this."""
STILL_SPEED, STILL_S = 0.005, 0.1
"""All is at rest once no joint or item has passed this speed, in m/s or rad/s, for this long."""
WATCH_S = 0.25
"""At rest, it looks this often whether the table's file was deleted."""


class LiveWorld:
    """It starts from the files in `folder`, and writes them whenever it comes to rest."""

    def __init__(self, folder: Path, kind: Kind) -> None:
        self.folder, self.kind, self.spec = folder, kind, describe(kind)
        self._world = World(build(self.spec))
        self.model, self.data = self._world.model, self._world.data
        self.arms = {n: Servos(self.model, self.data, n, arm) for n, arm in self.spec.arms.items()}
        self.commands = 0
        """Counts them, so that a camera can tell whether one came while it drew."""
        self._lock, self._closed = threading.Condition(), False
        self._trouble: str | None = None
        self._saved_table: TableFile | None = None
        self._rests_at = 0.0
        """The simulated time at which all is at rest, unless something moves before."""
        self._lay_table()
        self._restore()
        self._step(1)
        self._save()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._lock:
            if self._trouble:
                raise Fault(self._trouble)
            yield

    @contextmanager
    def commanding(self) -> Iterator[None]:
        with self.reading():
            yield
            self.commands += 1
            self._keep_running()

    def moving(self) -> bool:
        return any(arm.moving() for arm in self.arms.values())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.notify()
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._closed:
                if self._advance() or self._closed:
                    self._save()
                self._rest()
        except Exception as error:  # for the arms and the cameras to raise
            self._trouble = (
                f"The rehearsal has stopped: {reason(error)}. Check that {self.folder} can be "
                "written to, and start again."
            )

    def _advance(self) -> bool:
        """Keep up with the clock until all is at rest. Return whether any time has passed."""
        began, reached, step = self.data.time, time.monotonic(), self.model.opt.timestep
        while self.data.time < self._rests_at and not self._closed:
            time.sleep(step)
            reached = max(reached, (now := time.monotonic()) - MAX_CATCH_UP_S)
            if steps := int((now - reached) / step):
                with self._lock:
                    self._step(steps)
                reached += steps * step
        return bool(self.data.time > began)

    def _step(self, steps: int) -> None:
        for _ in range(steps):
            for arm in self.arms.values():
                arm.drive()
            mujoco.mj_step(self.model, self.data)
        mujoco.mj_rnePostConstraint(self.model, self.data)  # sums the contacts on each body
        mujoco.mj_kinematics(self.model, self.data)  # the step left the poses from before it
        if self.moving() or np.abs(self.data.qvel).max() > STILL_SPEED:
            self._keep_running()

    def _keep_running(self) -> None:
        with self._lock:
            self._rests_at = self.data.time + STILL_S
            self._lock.notify()

    def _rest(self) -> None:
        with self._lock:
            self._lock.wait_for(lambda: self._closed or self.data.time < self._rests_at, WATCH_S)
        if not (self.folder / TableFile.NAME).exists():
            self._save()

    def _lay_table(self) -> None:
        for prop, place in (ITEMS | FIXTURES).items():
            self._world.place(prop, place)
        for item in ITEMS:
            self.data.joint(item.name).qvel = 0
        self._keep_running()

    def _restore(self) -> None:
        if saved := ArmsFile.read(self.folder):
            found = {name: len(posture.joints) for name, posture in saved.arms.items()}
            if found != {name: len(arm.joints()) for name, arm in self.arms.items()}:
                raise Fault(
                    f"{self.folder / ArmsFile.NAME} has other arms than a {self.kind}. "
                    "Delete it, or correct kind in the rig file."
                )
            for name, posture in saved.arms.items():
                self.arms[name].restore(posture)
        if table := TableFile.read(self.folder):
            for name in table.items.keys() & {item.name for item in ITEMS}:
                self.data.joint(name).qpos = table.items[name]

    def _save(self) -> None:
        """Deleting the table's file asks for the table to be laid again."""
        with self._lock:
            if not (self.folder / TableFile.NAME).exists():
                self._lay_table()
                self._saved_table = None
            arms = {name: arm.posture() for name, arm in self.arms.items()}
            poses = {item.name: self.data.joint(item.name).qpos.round(6) for item in ITEMS}
        if (table := TableFile(items={n: tuple(p) for n, p in poses.items()})) != self._saved_table:
            table.write(self.folder)  # not more often, as that could undo a deletion
            self._saved_table = table
        ArmsFile(arms=arms).write(self.folder)
