"""The real `huggingface_hub` client, against a small stand-in for the Hub on loopback."""

import json
import shutil
import socket
import time
from pathlib import Path
from unittest import mock

import pytest
from huggingface_hub import _snapshot_download, constants, hf_hub_download
from stand_ins.hub import REPO, serve_hub
from tiny_models import FIXTURES

from showharness import ShowHarnessError
from showharness.data.bin import delete_episodes, restore_episodes
from showharness.data.card import DEFAULT_CARD, OBSOLETE_CARD_LINES
from showharness.data.copying import merge_datasets
from showharness.data.editing import relabel, trim
from showharness.data.episodes import read_episodes
from showharness.data.exchange.importing import import_rollouts
from showharness.data.push import push_dataset
from showharness.data.push_record import PUSH_RECORD
from showharness.hub import resolve_folder, split_revision
from showharness.hub_uploads import upload_folder
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import ADAPTER_FILES, REPORT_FILES

ID = Path(REPO)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """The client knows no other address, and does not pause before it tries again."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *more, **named):
        assert host == "127.0.0.1"
        return look_up(host, *more, **named)

    with serve_hub() as hub:
        settings = {
            "ENDPOINT": hub.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hf"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
        monkeypatch.setattr("huggingface_hub.utils._http.time", mock.Mock(wraps=time, sleep=id))
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield hub


@pytest.fixture
def data(lift_data, tmp_path):
    return shutil.copytree(lift_data, tmp_path / "data")


@pytest.fixture
def colleague(data, tmp_path):
    """Another folder with the same episodes, after both were pushed."""
    push_dataset(data, REPO)
    return shutil.copytree(data, tmp_path / "colleague")


def fetched(name=REPO, kind="dataset"):
    return {p.name: p.read_bytes() for p in resolve_folder(Path(name), kind, ["*"]).iterdir()}


def tasks(dataset):
    return [episode.table(["task"])["task"][0].as_py() for episode in read_episodes(dataset)]


def test_a_push_is_private_and_its_id_then_works_as_a_folder(hub, data, cli, refusal):
    delete_episodes(data, ["0"])
    (data / "notes.txt").touch()
    assert cli(f"data push data {REPO}").startswith("Pushed")
    names = [f"data/{episode.path.name}" for episode in read_episodes(data)]
    assert (hub.private, sorted(hub.files)) == (True, ["README.md", *names])
    assert cli(f"data info --json {REPO}") == cli("data info --json data")
    assert cli(f"data merge {REPO} --out copy").startswith("Added 2")
    hub.refs["refs/pr/1"] = hub.refs["main"]
    hub.commit(dict.fromkeys(names))
    replay = f"run --rig sim-franka --task lift --seed 1 --policy replay:{REPO}@refs/pr/1/0"
    assert cli(replay).startswith("Succeeded")
    assert "change a copy" in refusal(f"data delete {REPO}@v1 0")
    assert "the Hub did not give a dataset" in refusal("data info lab/none")


@pytest.mark.slow
def test_an_adapter_is_pushed_privately_and_then_runs_by_its_id(hub, lift_data, qwen, cli):
    out = Path("adapter").resolve()
    train(TrainSettings(lift_data, out, qwen, max_steps=1, picture_size=64, validation=0.34))
    assert cli(f"push adapter {REPO}").startswith("Pushed")
    assert (hub.private, set(hub.files)) == (True, {*ADAPTER_FILES, *REPORT_FILES})
    assert "1 step" in cli(f"run --rig sim-franka --task lift --max-steps 1 --policy {REPO}@main")


@pytest.mark.parametrize(
    ("kind", "where", "status"),
    [
        *(("dataset", "", status) for status in (401, 404, 429, 503, 0)),
        ("model", "", 503),
        ("dataset", "cursor", 503),
        ("dataset", "/d.txt", 503),
    ],
)
def test_an_old_copy_is_used_only_in_offline_mode(kind, where, status, hub, monkeypatch):
    hub.commit(old := {"a.txt": b"old"})
    assert fetched(kind=kind) == old
    hub.commit(dict.fromkeys(["a.txt", "b.txt", "c.txt", "d.txt"], b"new"))
    hub.failure = lambda path: status if where in path else None
    for _ in range(2):
        with pytest.raises(ShowHarnessError, match="HF_HUB_OFFLINE=1"):
            fetched(kind=kind)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched(kind=kind) == old


@pytest.mark.parametrize("offline", [False, True])
def test_a_commit_needs_no_hub_once_it_is_whole(offline, hub, monkeypatch):
    if not (offline or hasattr(_snapshot_download, "read_tree_cache")):
        pytest.skip("an earlier client may download without the listing that fails below")
    pinned = f"{REPO}@{hub.commit(files := {'a.txt': b'a', 'b.txt': b'b'})}"
    resolve_folder(Path(pinned), "dataset", ["a.txt"])
    client = "huggingface_hub._snapshot_download.read_tree_cache"  # earlier clients have none
    monkeypatch.setattr(client, lambda *_: None, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    hub.failure = lambda path: 503 if "/tree/" in path else None
    with pytest.raises(ShowHarnessError, match=r"b\.txt"):
        fetched(pinned)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    hub.failure = lambda _: None
    fetched(pinned)
    hub.commit({"a.txt": b"later"})
    hub.requests.clear()
    assert (fetched(pinned), hub.requests) == (files, [])


@pytest.mark.parametrize("shards", [["model.safetensors"], ["1.safetensors", "2.safetensors"]])
def test_a_base_model_that_transformers_downloaded_needs_no_hub(shards, hub):
    index = {"model.safetensors.index.json": json.dumps({"weight_map": dict(enumerate(shards))})}
    files = {name: text.encode() for name, text in index.items() if shards[1:]}
    commit = hub.commit(files := {"config.json": b"{}"} | files | dict.fromkeys(shards, b"0"))
    for name in files:
        hub.failure = lambda _: 401
        with pytest.raises(ShowHarnessError):
            resolve_folder(ID, "model", ["*.safetensors"], commit)
        hub.failure = lambda _: None
        file = hf_hub_download(REPO, name)
    hub.failure = lambda _: 0
    assert resolve_folder(ID, "model", ["*.safetensors"], commit) == Path(file).parent


def test_only_a_hub_name_has_a_revision():
    Path("run@2").mkdir()
    assert split_revision("Qwen/Qwen3.5-2B@refs/pr/1") == ("Qwen/Qwen3.5-2B", "refs/pr/1")
    for whole in (REPO, "run@2", "/home/a@b/model", f"{REPO}@", f"{REPO}@../x"):
        assert split_revision(whole) == (whole, None)


def test_a_push_never_changes_who_sees_a_repository(hub, data, refusal):
    hub.private = True
    assert "is private" in refusal(f"data push --public data {REPO}")
    hub.private = False
    assert ("is public" in refusal(f"data push data {REPO}"), hub.files) == (True, {})
    push_dataset(data, REPO, public=True)
    assert len(hub.files) == 4


def test_the_bin_is_removed_from_the_hub_and_nothing_else(hub, data, cli):
    push_dataset(data, REPO)
    (data / PUSH_RECORD).unlink()  # as after a push by an earlier version
    deleted, trimmed, theirs = read_episodes(data)
    delete_episodes(data, [deleted.id])
    trim(trimmed, slice(2))
    theirs.path.unlink()
    commits, found = len(hub.commits), cli(f"data push data {REPO} --json")
    assert [episode.id for episode in read_episodes(ID)] == [trimmed.id, theirs.id]
    assert (found["removed"], found["uploaded"]) == ([deleted.id], [trimmed.id])
    assert len(hub.commits) == commits + 1
    restore_episodes(data, [deleted.id])
    assert push_dataset(data, REPO).uploaded == [deleted.id]
    delete_episodes(data, [deleted.id])
    assert f"1 deleted episode(s) from the Hub: {deleted.id}" in cli(f"data push data {REPO}")


def test_another_setup_is_refused(hub, data, handover_data, refusal):
    push_dataset(data, REPO)
    two_arms = shutil.copytree(handover_data, "two")
    assert "has 1 arm" in refusal("data push", two_arms, REPO)
    assert len(hub.files) == 4


def test_a_colleagues_edit_and_removal_are_not_undone(data, colleague):
    edited, removed, mine = read_episodes(data)
    relabel(read_episodes(colleague)[0], "theirs")
    delete_episodes(colleague, [removed.id])
    push_dataset(colleague, REPO)
    relabel(mine, "mine")
    done = push_dataset(data, REPO)
    assert tasks(ID) == ["theirs", "mine"]
    assert done.kept == [edited.id, removed.id]


@pytest.mark.parametrize(("prefer", "left"), [("local", ["mine"]), ("hub", ["theirs"] * 2)])
def test_the_user_decides_when_both_changed_an_episode(prefer, left, data, colleague, cli, refusal):
    for episode in read_episodes(colleague)[:2]:
        relabel(episode, "theirs")
    push_dataset(colleague, REPO)
    relabel(read_episodes(data)[0], "mine")
    delete_episodes(data, ["1"])
    assert "2 episode(s) differ" in refusal(f"data push data {REPO}")
    cli(f"data push data {REPO} --prefer {prefer}")
    push_dataset(data, REPO)  # the decision is remembered
    assert tasks(ID)[:-1] == left


def test_an_edit_of_a_downloaded_copy_goes_back(data, tmp_path):
    push_dataset(data, REPO)
    merge_datasets([ID], copy := tmp_path / "copy")
    edited = relabel(read_episodes(copy)[0], "mine")
    assert push_dataset(copy, REPO).uploaded == [edited.id]


def test_a_commit_that_came_first_is_not_overwritten(hub, data):
    def meanwhile(path):
        if "/preupload/" in path:
            hub.commit({"README.md": b"Theirs"})

    hub.failure = meanwhile
    with pytest.raises(ShowHarnessError, match="push again"):
        push_dataset(data, REPO)
    hub.failure = lambda _: None
    assert (len(push_dataset(data, REPO).uploaded), hub.files["README.md"]) == (3, b"Theirs")


def test_a_card_is_replaced_only_if_no_one_edited_it_on_the_hub(hub, data):
    for old in (
        DEFAULT_CARD.replace(OBSOLETE_CARD_LINES, ""),
        DEFAULT_CARD.replace(OBSOLETE_CARD_LINES, "").replace(
            "\n---", f"\n{OBSOLETE_CARD_LINES}---"
        ),
    ):
        hub.commit({"README.md": old.encode()})
        for text in ("Mine", "Mine, and better"):
            (data / "README.md").write_text(text)
            assert (push_dataset(data, REPO).card_kept, hub.files["README.md"]) == (
                False,
                text.encode(),
            )
    hub.commit({"README.md": b"Theirs"})
    for _ in range(2):
        kept = push_dataset(data, REPO, prefer="local").card_kept
        assert (hub.files["README.md"], kept) == (b"Theirs", True)


def test_a_download_is_pushed_without_a_change_to_the_cache(hub, data):
    push_dataset(data, REPO)
    hub.commit({"README.md": None})
    folder = read_episodes(ID)[0].path.parents[1]
    push_dataset(ID, REPO)
    assert ([p.name for p in folder.iterdir()], "README.md" in hub.files) == (["data"], True)


def test_an_adapter_replaces_the_last_one_but_not_an_edited_card(hub, tmp_path, capsys):
    def push_adapter(content, *names):
        (folder := tmp_path / content).mkdir()
        for name in names:
            (folder / name).write_text(content)
        upload_folder(folder, ["weights", *REPORT_FILES], REPO, "model", public=False)

    push_adapter("1", "weights", "README.md", "confusion.png")
    hub.commit({"video.mp4": b"theirs"})
    push_adapter("2", "weights", "README.md")
    assert hub.files == {"weights": b"2", "README.md": b"2", "video.mp4": b"theirs"}
    hub.commit({"README.md": b"theirs"})
    push_adapter("3", "weights", "README.md")
    assert (hub.files["weights"], hub.files["README.md"]) == (b"3", b"theirs")
    assert "README.md was edited on the Hub" in capsys.readouterr().err


def test_version_1_of_the_notes_tells_a_local_edit_from_one_on_the_hub(tmp_path):
    push_dataset(old := shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "old"), REPO)
    shutil.copy(FIXTURES / "pushed-v1.json", old / PUSH_RECORD)
    edited = relabel(read_episodes(old)[0], "mine")
    assert push_dataset(old, REPO).uploaded == [edited.id]


def test_a_damaged_episode_is_not_pushed(hub, data):
    with read_episodes(data)[0].path.open("r+b") as file:
        file.seek(10_000)
        file.write(bytes(4096))
    with pytest.raises(ShowHarnessError, match="Cannot read the episode"):
        push_dataset(data, REPO)
    assert not hub.files


def test_an_episode_whose_file_is_gone_is_named_and_removed_only_on_request(data, capsys):
    push_dataset(data, REPO)
    (gone := read_episodes(data)[0]).path.unlink()
    assert push_dataset(data, REPO).removed == []
    assert gone.id in capsys.readouterr().err
    assert push_dataset(data, REPO, prefer="local").removed == [gone.id]


def test_an_import_downloads_no_lerobot_data_that_it_refuses(hub):
    info = b'{"codebase_version": "v2.1", "features": {}}'
    hub.commit({"arm/meta/info.json": info, "arm/videos/a.mp4": b"a", "arm/data/a.parquet": b"a"})
    (cause,) = import_rollouts(ID, Path("back")).bad.values()
    assert "cannot become units" in cause
    export = FIXTURES / "lerobot-v1"
    hub.commit({f"[1]/{p.relative_to(export)}": p.read_bytes() for p in export.rglob("*.*")})
    assert import_rollouts(ID, Path("back")).episodes == 2
    assert not [path for path in hub.requests if path.endswith(("a.mp4", "a.parquet"))]
