"""The code keeps the interface that the user docs showed in version 1.

`fixtures/interface-v1.toml` is a snapshot of it. The code may add to it freely. An entry may be
changed or removed only together with an upgrade step in CHANGELOG.md. These tests never read the
docs, and use documented names only, so everything else may be moved or renamed.
"""

import base64
import inspect
import os
import pkgutil
import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

from showharness import Decision, Fault, ShowHarnessError, Unit

SNAPSHOT = tomllib.loads((Path(__file__).parents[1] / "fixtures/interface-v1.toml").read_text())

EXAMPLE_PACKAGE = """
from showharness import Fault
from showharness.deploy.plugins import Halt, Plugin
from showharness.interpreters.arms.driver import Driver
from showharness.interpreters.cameras.source import Source

class Arm(Driver):
    def __init__(self, settings): raise Fault("The example arm was called.")
    chain = joints = width = move = grip = moving = hold = None

class Camera(Source):
    def __init__(self, settings): raise Fault("The example camera was called.")
    grab = close = None

class Stop(Plugin):
    def after(self, seen, decision): raise Halt("The example plugin was called.")
"""
EXAMPLE_RIG = """version = 1
arms.only = { driver = "example", address = "unused" }
cameras.scene = { driver = "example", device = "unused" }
"""


def entries(section):
    """Each entry of a section that has one table per module, as `module:name` and its value."""
    tables = SNAPSHOT[section].items()
    return [(f"{module}:{name}", text) for module, table in tables for name, text in table.items()]


def missing(names, available):
    return [name for name in names.split() if name not in available]


@pytest.mark.parametrize(("name", "arguments"), entries("signatures"))
def test_a_documented_call_still_works(name, arguments):
    pinned = inspect.signature(eval(f"lambda {arguments}: None")).parameters.values()
    actual = dict(inspect.signature(pkgutil.resolve_name(name)).parameters)
    actual.pop("self", None)
    for old in pinned:
        new = actual.pop(old.name if old.kind is old.KEYWORD_ONLY else next(iter(actual), ""), None)
        assert new, f"{old.name} is missing"
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD), f"{old.name} is passed otherwise"
        assert new.name == old.name or old.kind is old.POSITIONAL_ONLY
        assert old.default is old.empty or new.default is not new.empty, f"{old.name} is required"
    inspect.Signature(list(actual.values())).bind()  # fails if an added argument is required


@pytest.mark.parametrize(("name", "members"), entries("members"))
def test_a_documented_name_has_its_members(name, members):
    found = pkgutil.resolve_name(name)
    fields = [f for base in getattr(found, "__mro__", ()) for f in inspect.get_annotations(base)]
    assert not missing(members, [*dir(found), *fields])


def test_a_fault_is_a_showharness_error():
    assert issubclass(Fault, ShowHarnessError)


def test_results_have_their_documented_members():
    def call(name, *arguments, **keywords):
        return pkgutil.resolve_name(f"showharness.{name}")(*arguments, **keywords)

    results = {}
    with call("interpreters.rig:open_rig", "sim-franka", "lift") as rig:
        loaded = results["load_policy"] = call("deploy.policies:load_policy", "random", rig)
        session = call("deploy.session:Session", rig)
        results["observe"] = session.observe()
        results["step"] = session.step(Decision((Unit.STILL,)))
        results["finish"] = session.finish("abandoned")
        sessions = [call("deploy.session:Session", rig)]
        (results["rollout"],) = call(
            "deploy.rollout:rollout", sessions, loaded.driving(sessions), 1
        )
    report = call(
        "deploy.evaluation:evaluate", "sim-franka", "lift", "random", range(1), max_steps=1
    )
    results |= {"evaluate": report, "trial": report.trials[0], "group": report.groups[0]}
    for name, members in SNAPSHOT["results"].items():
        assert not missing(members, dir(results[name])), name


def check_help(text, pinned):
    """Compare the rows of a `--help` page with a command's entry in the snapshot."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text).replace("│", " ")  # colours and frames
    rows = re.split(r"\n {2}(?=\S)", text)[1:]
    flags = {flag[1]: row for row in rows if (flag := re.match(r"(?:-\w, )?(--[\w-]+)", row))}
    assert not missing(f"{pinned.get('required', '')} {pinned.get('optional', '')}", flags)
    required = {flag for flag, row in flags.items() if "(required)" in row}
    assert required <= set(pinned.get("required", "").split())
    assert sum(not row.startswith("-") for row in rows) >= pinned.get("positional", 0)


@pytest.mark.parametrize("command", SNAPSHOT["commands"])
def test_a_command_has_its_flags(command, cli, capsys):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    text = capsys.readouterr().out
    assert f"showharness {command} [-h]" in text  # an unknown command shows its parent's help
    check_help(text, SNAPSHOT["commands"][command])


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_trainer_runs_as_a_module(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lora.py", "--help"])
    with pytest.raises(SystemExit):
        runpy.run_module(SNAPSHOT["trainer_module"], run_name="__main__")
    check_help(capsys.readouterr().out, SNAPSHOT["commands"]["train"])


def keys_of(value):
    """The keys of a JSON value. `a.b` is the key `b` in the object or the list at the key `a`."""
    if isinstance(value, list):
        return [key for item in value for key in keys_of(item)]
    if not isinstance(value, dict):
        return []
    return [*value, *(f"{key}.{inner}" for key in value for inner in keys_of(value[key]))]


def check_routes(server, routes, **body):
    """Call each route in turn. `body` is sent with a POST that has none in the snapshot."""
    for route in routes:
        method, path = route["route"].split()
        status, reply = server.request(path, route.get("body", body) if method == "POST" else None)
        assert status == 200, (path, reply)
        assert not missing(route["reply"], keys_of(reply)), path


def test_the_operator_api_has_its_routes(headless):
    check_routes(headless(), SNAPSHOT["routes"]["operator"])


def test_the_policy_server_has_its_routes(adapter, launch):
    server = launch(
        os.environ | {"SHOWHARNESS_TOKEN": ""}, "serve", "--policy", adapter, "--port", 0
    )
    line = server.process.stdout.readline() or pytest.fail(server.process.stderr.read())
    server.address, server.token = line.split()[-1], ""
    _, reply = server.request("/manifest")
    prompt = reply["manifest"]["prompt"]
    picture = base64.b64encode(bytes(3 * prompt["picture_size"] ** 2)).decode()
    observation = SNAPSHOT["decide_observation"] | {"pictures": [picture] * len(prompt["cameras"])}
    check_routes(
        server, SNAPSHOT["routes"]["policy"], policy=reply["policy"], observations=[observation]
    )


def test_another_package_is_found_by_its_entry_points(tmp_path, monkeypatch, cli, capsys):
    (info := tmp_path / "interface_example-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: interface-example\nVersion: 1\n")
    groups = SNAPSHOT["entry_points"].items()
    lines = [f"[{group}]\nexample = interface_example:{name}\n" for group, name in groups]
    (info / "entry_points.txt").write_text("".join(lines))
    (tmp_path / "interface_example.py").write_text(EXAMPLE_PACKAGE)
    (rig := tmp_path / "rig.toml").write_text(EXAMPLE_RIG)
    (harness := tmp_path / "harness.toml").write_text("version = 1\n[example]\n")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(SystemExit):
        cli("rig check --json --rig", rig)
    checks = capsys.readouterr().out
    assert "The example arm was called." in checks
    assert "The example camera was called." in checks
    run = cli("run --rig sim-franka --task lift --policy random --json --harness", harness)
    assert run["halt"] == "The example plugin was called."
