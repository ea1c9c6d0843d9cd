"""Count the episodes that are damaged when recorders are killed with SIGKILL at random moments.

Two recorders at a time write to one dataset. After `data recover`, it must hold every step that
they reported. The exit status is 1 if any episode is wrong:

    python benchmarks/kills.py --kills 100
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import datasets
import tyro

SHOWHARNESS = [sys.executable, "-m", "showharness.cli"]
UNITS = ("MV_FWD", "MV_BACK", "MV_LEFT", "MV_RIGHT", "MV_UP", "GRASP", "RELEASE")
MAX_LIFETIME_S = 3
"""A recorder is killed at a random time up to this long after its first episode starts."""
ValidVersions = list[list[str]]
"""The lists of units that an episode may hold after recovery.

The first is the episode as the recorder last reported it. If a request got no reply, the second is
the episode as it would be after that request.
"""


class RecorderProcess:
    """A running `record --listen --no-window` command, and a client for its HTTP API."""

    def __init__(self, out: Path) -> None:
        flags = "--rig sim-franka --task lift --listen --no-window --port 0 --out"
        command = [*SHOWHARNESS, "record", *flags.split(), str(out)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        # The first line is "Listening on ADDRESS with the token TOKEN".
        words = self.process.stdout.readline().split()
        self._address = words[2]
        self._token = words[-1]

    def post(self, route: str, **body: object) -> Any:
        """Send a request, and return the JSON of its reply."""
        headers = {"Authorization": f"Bearer {self._token}"}
        request = Request(self._address + route, json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)


def record_until_killed(out: Path, seed: int) -> dict[str, ValidVersions]:
    """Record random steps and undos until the recorder is killed.

    Returns:
        The valid versions of each episode, by its task. Each episode gets a unique task, so that it
        can be found after recovery.
    """
    rng = random.Random(seed)
    recorder = RecorderProcess(out)
    episodes: dict[str, ValidVersions] = {}
    recorder.post("/start")
    threading.Timer(rng.uniform(0, MAX_LIFETIME_S), recorder.process.kill).start()
    with suppress(OSError, HTTPException):  # the first request after the kill ends the loop
        while True:
            task = f"recorder {seed}, episode {len(episodes)}"
            units: list[str] = []
            recorder.post("/start", task=task)
            while "DONE" not in units:
                command = rng.choice([*UNITS, "undo", "DONE"] if units else UNITS)
                next_units = units[:-1] if command == "undo" else [*units, command]
                episodes[task] = [units, next_units]
                if command == "undo":
                    recorder.post("/undo")
                else:
                    recorder.post("/step", action=command)
                units = next_units
                episodes[task] = [units]
    recorder.process.communicate()
    assert recorder.process.returncode == -signal.SIGKILL, "the recorder stopped by itself"
    return episodes


def recover_and_read(out: Path) -> dict[str, list[str]]:
    """Run `data recover`, and return the units of each episode by its task."""
    subprocess.run([*SHOWHARNESS, "data", "recover", str(out)], check=True, capture_output=True)
    episodes: dict[str, list[str]] = {}
    if any(out.glob("data/*.parquet")):
        with tempfile.TemporaryDirectory() as cache:
            rows = datasets.load_dataset(str(out), split="train", cache_dir=cache)
            for task, (unit,) in zip(rows["task"], rows["action"], strict=True):
                episodes.setdefault(task, []).append(unit)
    return episodes


def main(kills: int = 100) -> None:
    """Kill recorders in pairs, and compare what they reported with what is recovered.

    Args:
        kills: The number of recorders to kill. Use an even number.
    """
    datasets.disable_progress_bars()
    reported_steps = 0
    wrong_episodes = 0
    for seed in range(0, kills, 2):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            out = Path(folder)
            first, second = pool.map(record_until_killed, (out, out), (seed, seed + 1))
            recovered = recover_and_read(out)
        reported = first | second
        reported_steps += sum(len(versions[0]) for versions in reported.values())
        for task in recovered.keys() | reported.keys():
            if recovered.get(task, []) not in reported.get(task, []):
                wrong_episodes += 1
    print(
        f"{kills} kills, {reported_steps} steps reported, "
        f"{wrong_episodes} episodes wrong after recovery"
    )
    sys.exit(1 if wrong_episodes else 0)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
