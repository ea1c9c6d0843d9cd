"""The real `huggingface_hub` client, against a small stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from showharness.data.bin import delete
from showharness.data.episodes import read_episodes
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import ADAPTER_FILES, REPORT_FILES

REPO, COMMIT = "lab/cubes", "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_POST(self):
        body, repo = self.rfile.read(int(self.headers["Content-Length"])), self.server.repo
        url = f"http://{self.headers['Host']}/{repo.get('prefix', 'datasets/')}{REPO}"
        if self.path.endswith("/repos/create"):
            asked = json.loads(body)
            repo.setdefault("private", asked.get("private") or asked.get("visibility") == "private")
            self.reply({"url": url})
        elif "/preupload/" in self.path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [file | modes for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            files = [e["value"] for e in map(json.loads, body.splitlines()) if e["key"] == "file"]
            repo["files"] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            self.reply({"commitUrl": f"{url}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        repo, files = self.server.repo, self.server.repo["files"]
        if REPO not in self.path:
            self.reply({}, 404)
        elif "/resolve/" in self.path:
            self.reply(files[self.path.split("/resolve/")[1].split("/", 1)[1]])
        elif "/tree/" in self.path:
            entries = ((name, len(c), hashlib.sha1(c).hexdigest()) for name, c in files.items())
            self.reply([{"type": "file", "path": p, "size": n, "oid": h} for p, n, h in entries])
        else:
            siblings = [{"rfilename": name} for name in files]
            self.reply(
                {"id": REPO, "sha": COMMIT, "private": repo["private"], "siblings": siblings}
            )

    do_HEAD = do_GET

    def reply(self, content, status=200):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """The repository, and a way to run `showharness` against it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repo = {"files": {}}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": "made-up",
            "HF_HUB_DISABLE_XET": "1",
            "NO_PROXY": "127.0.0.1",
        }

        def run(command, *more):
            arguments = [sys.executable, "-m", "showharness.cli", *command.split(), *more]
            done = subprocess.run(
                arguments, env=environment, cwd=tmp_path, capture_output=True, text=True
            )
            return done.stderr if done.returncode else done.stdout

        yield server.repo, run
        server.shutdown()


def test_a_push_is_private_and_its_id_then_works_as_a_folder(hub, lift_data, tmp_path):
    (repo, run), data = hub, shutil.copytree(lift_data, tmp_path / "data")
    delete(data, ["0"])
    (data / "notes.txt").touch()
    assert run(f"data push data {REPO}").startswith("Pushed")
    names = [f"data/{episode.path.name}" for episode in read_episodes(data)]
    assert (repo["private"], sorted(repo["files"])) == (True, ["README.md", *names])
    assert run(f"data info --json {REPO}") == run("data info --json data")
    assert run(f"data merge {REPO} --out copy").startswith("Added 2")
    replay = f"run --rig sim-franka --task lift --seed 1 --policy replay:{REPO}/0"
    assert run(replay).startswith("Succeeded")
    assert "change a copy" in run(f"data delete {REPO} 0")
    assert "the Hub did not give a dataset" in run("data info lab/none")


def test_nothing_goes_to_a_public_repository_unasked(hub, lift_data):
    repo, run = hub
    repo["private"] = False
    assert ("is public" in run("data push", lift_data, REPO), repo["files"]) == (True, {})
    run("data push --public", lift_data, REPO)
    assert len(repo["files"]) == 4


def test_an_adapter_is_pushed_privately_and_then_runs_by_its_id(hub, lift_data, qwen, tmp_path):
    (repo, run), out = hub, tmp_path / "adapter"
    train(TrainSettings(lift_data, out, qwen, max_steps=1, picture_size=64, validation=0.34))
    repo["prefix"] = ""
    assert run(f"push adapter {REPO}").startswith("Pushed")
    assert (repo["private"], set(repo["files"])) == (True, {*ADAPTER_FILES, *REPORT_FILES})
    assert "1 step" in run(f"run --rig sim-franka --task lift --max-steps 1 --policy {REPO}")
