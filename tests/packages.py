"""Fixtures that make entry points visible, as if pip had installed another package.

They apply to this process, and to the processes that it starts.
"""

import os
import sys
import tomllib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """A function `install(folder, groups)` that installs a package for the length of the test.

    `folder` holds the package's modules. `groups` is its `[project.entry-points]` table.
    """

    def register(folder, groups):
        site = tmp_path_factory.mktemp("site")
        info = site / f"{site.name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {site.name}")
        lines = []
        for group, points in groups.items():
            lines += [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        for path in (site, folder):
            monkeypatch.syspath_prepend(path)
            monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)

    monkeypatch.setattr(sys, "path", list(sys.path))
    return register


@pytest.fixture
def examples(install):
    """Install the package in examples/, and return its folder."""
    project = tomllib.loads((EXAMPLES / "pyproject.toml").read_text())["project"]
    install(EXAMPLES, project["entry-points"])
    return EXAMPLES


@pytest.fixture
def simulators(install, examples):
    """Install the examples, and the stand-in simulators as rigs with the names below."""
    class_names = {
        "bare": "MinimalSimulator",
        "walled": "WalledSimulator",
        "pushing": "PushingSimulator",
        "lagging": "LaggingSimulator",
        "benchmark": "BenchmarkSimulator",
        "onatable": "TargetChangingSimulator",
        "timed": "TimeLimitedSimulator",
        "unfinished": "IncompleteSimulator",
        "rise": "RisingPolicy",  # a policy: this entry point is wrong on purpose
    }
    points = {rig: f"stand_ins.simulators:{name}" for rig, name in class_names.items()}
    install(Path(__file__).parent, {"showharness.simulators": points})
