"""Kills recorders with SIGKILL at random moments, and checks that no step they reported is lost.

Two recorders at a time write to one folder. Each episode has a task of its own, to know it by.
"""

import json
import random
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
Versions = list[list[str]]
"""An episode as last reported, and as it would be after the request that got no reply."""


class Recorder:
    """`record --listen --no-window`, and a client for it."""

    def __init__(self, out: Path) -> None:
        flags = "--rig sim-franka --task lift --listen --no-window --port 0 --out"
        command = [*SHOWHARNESS, "record", *flags.split(), str(out)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        _, _, self._address, *_, self._token = self.process.stdout.readline().split()

    def post(self, route: str, **body: object) -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        request = Request(self._address + route, json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)


def record_until_killed(out: Path, number: int) -> dict[str, Versions]:
    dice, recorder = random.Random(number), Recorder(out)
    episodes: dict[str, Versions] = {}
    recorder.post("/start")
    threading.Timer(dice.uniform(0, 3), recorder.process.kill).start()
    with suppress(OSError, HTTPException):
        while True:
            task, units = f"recorder {number}, episode {len(episodes)}", list[str]()
            recorder.post("/start", task=task)
            while "DONE" not in units:
                unit = dice.choice([*UNITS, "undo", "DONE"] if units else UNITS)
                after = units[:-1] if unit == "undo" else [*units, unit]
                episodes[task] = [units, after]
                recorder.post("/undo") if unit == "undo" else recorder.post("/step", action=unit)
                episodes[task] = [units := after]
    recorder.process.communicate()
    assert recorder.process.returncode == -9, "the recorder stopped by itself"
    return episodes


def recovered(out: Path) -> dict[str, list[str]]:
    subprocess.run([*SHOWHARNESS, "data", "recover", str(out)], check=True, capture_output=True)
    found: dict[str, list[str]] = {}
    if any(out.glob("data/*.parquet")):
        with tempfile.TemporaryDirectory() as cache:
            rows = datasets.load_dataset(str(out), split="train", cache_dir=cache)
            for task, (unit,) in zip(rows["task"], rows["action"], strict=True):
                found.setdefault(task, []).append(unit)
    return found


def main(kills: int = 100) -> None:
    datasets.disable_progress_bars()
    steps = wrong = 0
    for first in range(0, kills, 2):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            pair = list(pool.map(record_until_killed, [Path(folder)] * 2, (first, first + 1)))
            found, reported = recovered(Path(folder)), pair[0] | pair[1]
        steps += sum(len(versions[0]) for versions in reported.values())
        wrong += sum(found.get(task, []) not in reported.get(task, []) for task in found | reported)
    print(f"{kills} kills, {steps} steps reported, {wrong} episodes wrong after recovery")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    tyro.cli(main)
