"""Makes other packages' entry points visible, to this process and to those that it starts."""

import os
import sys
import tomllib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Takes the modules' folder, and the tables under `[project.entry-points]`."""

    def register(folder, groups):
        site = tmp_path_factory.mktemp("site")
        (info := site / f"{site.name}-1.dist-info").mkdir()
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
    project = tomllib.loads((EXAMPLES / "pyproject.toml").read_text())["project"]
    install(EXAMPLES, project["entry-points"])
    return EXAMPLES


@pytest.fixture
def simulators(install, examples):
    names = (
        "Bare",
        "Walled",
        "Pushing",
        "Lagging",
        "Benchmark",
        "OnATable",
        "Timed",
        "Unfinished",
        "Rise",
    )
    points = {name.lower(): f"stand_ins.simulators:{name}" for name in names}
    install(Path(__file__).parent, {"showharness.simulators": points})
