"""Gives one shared world to all the arms and cameras that name the same folder.

The world is the MuJoCo simulation of a rehearsal, and the folder holds its saved state.
A file lock keeps other processes out of that folder while the world is open.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.errors import Fault
from showharness.sim.rehearsal.scene import RigKind
from showharness.sim.rehearsal.world import LiveWorld

_lock = threading.Lock()
_open_worlds: dict[Path, tuple[LiveWorld, ExitStack]] = {}
"""Each open world by its folder, with the stack that closes it and releases its file lock."""
_user_counts = Counter[Path]()


@contextmanager
def shared_world(address: str, kind: RigKind) -> Iterator[tuple[LiveWorld, str]]:
    """Open or join the world at an address. The world closes when its last user leaves.

    A "user" is an arm driver or a camera driver.

    Args:
        address: The full path of the world's folder, and then the name of an arm or a camera.
        kind: The kind of rig. All users of a folder must give the same kind.

    Yields:
        The world, and the name at the end of the address.
    """
    path = Path(address).expanduser()
    if not (path.is_absolute() and path.parent.parent.is_dir()):
        raise Fault(
            f"There is no rehearsal at {address}. In the rig file, each address and device must "
            "start with the full path of the world's folder. Correct them if you have moved it."
        )
    folder = path.parent.resolve()
    with _lock:
        if folder not in _open_worlds:
            _open_worlds[folder] = _open_world(folder, kind)
        world, resources = _open_worlds[folder]
        if world.kind != kind:
            raise Fault(f"{folder} is used as a {world.kind} and as a {kind}. Give it one kind.")
        _user_counts[folder] += 1
    try:
        yield world, path.name
    finally:
        with _lock:
            _user_counts[folder] -= 1
            if not _user_counts[folder]:
                del _open_worlds[folder]
                resources.close()


def _open_world(folder: Path, kind: RigKind) -> tuple[LiveWorld, ExitStack]:
    """Lock a folder and start its world. Return the world, and a stack to close and unlock."""
    with ExitStack() as stack:
        try:
            folder.mkdir(exist_ok=True)
            # The last user, who releases the lock, may be on another thread.
            lock = FileLock(folder / ".lock", thread_local=False)
            stack.enter_context(lock.acquire(blocking=False))
            world = stack.enter_context(closing(LiveWorld(folder, kind)))
            return world, stack.pop_all()
        except Timeout as error:
            raise Fault(f"Another showharness is using {folder}. Close it first.") from error
        except OSError as error:
            raise Fault(
                f"Cannot write to {folder}: {error.strerror}. Check the path and its permissions."
            ) from error
