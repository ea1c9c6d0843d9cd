"""`--config` reads a command's flags from a file, and a run writes the file that repeats it."""

import tomllib
from pathlib import Path

import pytest
from datasets import load_dataset
from tiny_models import FIXTURES

from showharness.cli.eval import EvalCommand
from showharness.cli.run_files import run_file_text
from showharness.data.collection import save_run_file
from showharness.data.episodes import read_episodes
from showharness.train.lora import TrainCommand


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def parsed(cli, monkeypatch):
    """Gives the command that a command line makes with a file of this text, and runs nothing."""
    commands = []
    for command in (TrainCommand, EvalCommand):
        monkeypatch.setattr(command, "run", lambda self: commands.append(self))

    def parse(line, text):
        Path("run.toml").write_text(text)
        cli(line, "--config=run.toml")
        return commands.pop()

    return parse


def test_a_flag_wins_over_the_file(parsed):
    text = 'data = "a"\nout = "b"\nmax_steps = 5\nbatch-size = 2\nseed = 3\nno-conventions = true\n'
    text += "overwrite = true\nposition = true"
    found = parsed("train", text)
    assert (found.data, found.out, found.max_steps) == ((Path("a"),), Path("b"), 5)
    assert (found.conventions, found.position, found.overwrite) == (False, True, True)
    found = parsed("train --data c d --seed=0 --epochs 2 --no-position --resume", text)
    assert (found.data, found.seed, found.batch_size) == ((Path("c"), Path("d")), 0, 2)
    assert (found.max_steps, found.position, found.overwrite) == (None, False, False)


def test_a_file_of_version_1_is_read(parsed):
    found = parsed("train", (FIXTURES / "run-v1.toml").read_text())
    assert found.data == (Path("/data/cups"), Path("lab/cups@v1"))
    assert (found.max_steps, found.mirror, found.threads) == (600, "on", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-step = 3", "there is no key 'max-step'. Write max-steps"),
        ('config = "other.toml"', "there is no key 'config'"),
        ('rank = "8"', "rank must be a whole number, not '8'"),
        ("rank = true", "rank must be a whole number"),
        ("mirror = true", 'mirror must be "on" or "off"'),
        ("data = [1]", "data must be a path"),
        ("max-steps = 1\nmax_steps = 2", "max_steps is there in two spellings"),
        ('command = "eval"', "its command is 'eval'"),
        ("version = 2", "version must be 1"),
        ("rank 8", "line 1"),
        ("[train]\nrank = 8", "Remove the line [train]"),
        ('out = ""', "out must be a path"),
        ('data = "C:\\Users\\me"', "in single quotes"),
        ('data = "D:\\my-data"', "in single quotes"),
    ],
)
def test_a_bad_file_is_named_with_its_key(text, message, refusal):
    Path("run.toml").write_text(text)
    said = refusal("train --config run.toml")
    assert "run.toml" in said
    assert message in said


def test_an_evaluations_file_works_anywhere_and_holds_no_secret(parsed, tmp_path):
    for folder in ("adapter", "lift", "expert"):
        Path(folder).mkdir()
    for file in ("rig.toml", "cups.toml"):
        Path(file).touch()
    url = "http://me:hunter2@127.0.0.1:9/?key=hunter2"
    tasks = ("lift", "cups.toml", "Put it down." * 40)
    command = EvalCommand(
        policy="adapter", against=url, rig="rig.toml", task=tasks, out=Path("o"), overwrite=True
    )
    found = parsed("eval", text := run_file_text("eval", command))
    assert "hunter2" not in text
    assert (found.policy, found.rig) == (str(tmp_path / "adapter"), str(tmp_path / "rig.toml"))
    assert found.task == ("lift", str(tmp_path / "cups.toml"), tasks[2])
    assert (found.against, found.out, found.overwrite) == ("http://127.0.0.1:9/", None, False)
    text = run_file_text("eval", EvalCommand(policy="expert", against="replay:lift/0"))
    found = parsed("eval", text)
    assert (found.policy, found.against) == ("expert", f"replay:{tmp_path}/lift/0")


@pytest.mark.slow
def test_each_collection_keeps_a_file_that_repeats_it_and_stays_in_the_folder(cli):
    for _ in range(2):
        cli("collect --rig sim-franka --task lift --episodes 1 --noise 0.2 --out first")
    files = [Path("first/collect.toml"), Path("first/collect-2.toml")]
    assert [tomllib.loads(file.read_text())["seed"] for file in files] == [0, 1]
    save_run_file(Path("first"), files[1].read_text(), is_continued=True)
    assert set(Path("first").glob("*.toml")) == set(files)

    cli("collect --config first/collect-2.toml --out again")
    original, repeat = read_episodes(Path("first"))[1], *read_episodes(Path("again"))
    assert [step.move for step in repeat.steps()] == [step.move for step in original.steps()]
    assert len(load_dataset("again", split="train", cache_dir="cache")) == len(repeat.steps())

    cli("data merge first --out merged")
    cli("data export again --format alpaca --out exported")
    assert {file.parts[0] for file in Path().rglob("*.toml")} == {"first", "again"}
