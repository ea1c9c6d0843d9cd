"""A Hub on loopback with one repository. It keeps its history, and fails when it is told to."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "lab/cubes"
PAGE = 3
"""Files in one page of a listing."""


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.private, self.requests = None, []
        self.failure = lambda path: None
        """From a request's path to a status, to 0 for a cut connection, or to `None`."""
        self.commits, self.refs, self.titles = {}, {}, {}
        self.commit({}, "initial commit")

    @property
    def files(self):
        return self.commits[self.refs["main"]]

    def commit(self, changes, title="Edit in the browser"):
        """A content of `None` removes the file."""
        files = self.commits.get(self.refs.get("main"), {}) | changes
        self.refs["main"] = commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = {name: c for name, c in files.items() if c is not None}
        self.titles |= dict.fromkeys(changes, title)
        return commit

    def entry(self, name, content):
        blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
        large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 1}
        return entry | ({"lfs": large} if name.endswith((".parquet", ".safetensors")) else {})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(self.path)
        if (status := hub.failure(self.path)) is not None:
            return status and self.reply({"error": "It failed"}, status)
        if path.endswith("/repos/create"):
            return self.create(json.loads(body))
        if path.endswith("/validate-yaml"):
            return self.reply({})
        verb, revision, name = [*path.partition(f"{REPO}/")[2].split("/", 2), "", ""][:3]
        revision = unquote(revision) or "main"
        if REPO not in path or (commit := hub.refs.get(revision, revision)) not in hub.commits:
            return self.reply({"error": "Not found"}, 404)
        answer = getattr(self, verb.replace("-", "_") or "revision")
        return answer(commit, hub.commits[commit], body or unquote(name))

    do_HEAD = do_POST = do_GET

    def create(self, asked):
        hub, existed = self.server, self.server.private is not None
        if not existed:
            hub.private = bool(asked.get("private") or asked.get("visibility") == "private")
        prefix = "datasets/" * (asked.get("type") == "dataset")
        self.reply({"url": f"{hub.address}/{prefix}{REPO}"}, 409 if existed else 200)

    def revision(self, commit, files, _):
        siblings = [{"rfilename": name} for name in files]
        self.reply(
            {"id": REPO, "sha": commit, "private": self.server.private, "siblings": siblings}
        )

    def tree(self, _, files, __):
        url = urlsplit(self.path)
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        more = f'<{self.server.address}{url.path}?cursor={start + PAGE}>; rel="next"'
        entries = [self.server.entry(*file) for file in files.items()][start:]
        self.reply(entries[:PAGE], headers={"Link": more} if entries[PAGE:] else {})

    def resolve(self, commit, files, name):
        tag = hashlib.sha1(files[name]).hexdigest()
        self.reply(files[name], headers={"X-Repo-Commit": commit, "ETag": tag})

    def paths_info(self, commit, files, body):
        hub, last = self.server, {"id": commit, "date": "2026-01-01T00:00:00.000Z"}
        self.reply(
            [
                hub.entry(name, files[name]) | {"lastCommit": last | {"title": hub.titles[name]}}
                for name in parse_qs(body.decode())["paths"]
            ]
        )

    def preupload(self, _, __, body):
        modes = {"uploadMode": "regular", "shouldIgnore": False}
        self.reply({"files": [file | modes for file in json.loads(body)["files"]]})

    def commit(self, head, _, body):
        header, *files = (json.loads(line)["value"] for line in body.splitlines())
        if header.get("parentCommit", head) != head:
            return self.reply({"error": "A commit has happened since"}, 412)
        new = {f["path"]: base64.b64decode(f["content"]) if "content" in f else None for f in files}
        commit = self.server.commit(new, header["summary"])
        url = f"{self.server.address}/{REPO}/commit/{commit}"
        return self.reply({"commitUrl": url, "commitOid": commit})

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
