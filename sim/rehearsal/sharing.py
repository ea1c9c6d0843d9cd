"""All arms and cameras that name one folder share one world, which one process at a time owns."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from showharness.errors import Fault
from showharness.sim.rehearsal.scene import Kind
from showharness.sim.rehearsal.world import LiveWorld

_lock = threading.Lock()
_worlds: dict[Path, tuple[LiveWorld, ExitStack]] = {}
_users = Counter[Path]()


@contextmanager
def shared_world(address: str, kind: Kind) -> Iterator[tuple[LiveWorld, str]]:
    """An address is the world's folder and then a name. This yields the world and that name."""
    path = Path(address).expanduser()
    if not (path.is_absolute() and path.parent.parent.is_dir()):
        raise Fault(
            f"There is no rehearsal at {address}. In the rig file, each address and device must "
            "start with the full path of the world's folder. Correct them if you have moved it."
        )
    folder = path.parent.resolve()
    with _lock:
        if folder not in _worlds:
            _worlds[folder] = _open(folder, kind)
        world, owned = _worlds[folder]
        if world.kind != kind:
            raise Fault(f"{folder} is used as a {world.kind} and as a {kind}. Give it one kind.")
        _users[folder] += 1
    try:
        yield world, path.name
    finally:
        with _lock:
            _users[folder] -= 1
            if not _users[folder]:
                del _worlds[folder]
                owned.close()


def _open(folder: Path, kind: Kind) -> tuple[LiveWorld, ExitStack]:
    """Another thread than the one that takes the lock may release it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(exist_ok=True)
            lock = FileLock(folder / ".lock", thread_local=False)
            stack.enter_context(lock.acquire(blocking=False))
            return stack.enter_context(closing(LiveWorld(folder, kind))), stack.pop_all()
        except Timeout as error:
            raise Fault(f"Another showharness is using {folder}. Close it first.") from error
        except OSError as error:
            raise Fault(
                f"Cannot write to {folder}: {error.strerror}. Check the path and its permissions."
            ) from error
