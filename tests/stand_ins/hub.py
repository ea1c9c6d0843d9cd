"""Stands in for the Hugging Face Hub: a server on loopback with one repository and its history.

The real `huggingface_hub` client talks to it. A test sets `hub.failure` to make requests fail, and
calls `hub.commit` to act as someone else who edits the repository.
"""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "lab/cubes"
FILES_PER_PAGE = 3
"""The size of one page of a listing. It is small so that the client must follow the links."""


class StandInHub(ThreadingHTTPServer):
    """The server, which holds the repository in memory."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HubRequestHandler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.private = None
        """Whether the repository is private, or `None` until a client has created it."""
        self.requests = []
        """The path of each request, in order."""
        self.failure = lambda path: None
        """Takes a request's path. Returns an error status, 0 to cut the connection, or `None`."""
        self.commits = {}
        """For each commit's hash, the content of each file."""
        self.refs = {}
        """For each branch or tag, its commit's hash."""
        self.titles = {}
        """For each file, the title of the last commit that changed it."""
        self.commit({}, "initial commit")

    @property
    def files(self):
        """The content of each file on the main branch."""
        return self.commits[self.refs["main"]]

    def commit(self, changes, title="Edit in the browser"):
        """Commit these files to main, and return the hash. A content of `None` removes a file."""
        files = self.commits.get(self.refs.get("main"), {}) | changes
        self.refs["main"] = commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = {
            name: content for name, content in files.items() if content is not None
        }
        self.titles |= dict.fromkeys(changes, title)
        return commit

    def entry(self, name, content):
        """Return a file's entry in a listing. Data and weights are listed as Git LFS files."""
        blob_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(content), "oid": blob_id}
        if name.endswith((".parquet", ".safetensors")):
            digest = hashlib.sha256(content).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(content), "pointerSize": 1}
        return entry


class _HubRequestHandler(BaseHTTPRequestHandler):
    """Answers `.../REPO/ROUTE/REVISION/NAME` with the method that is named after ROUTE.

    Each such method takes the revision's commit, its files, and the request's body or else NAME.
    """

    def do_GET(self):
        hub = self.server
        path = urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(self.path)
        failure_status = hub.failure(self.path)
        if failure_status == 0:
            return None  # the connection closes with no reply
        if failure_status is not None:
            return self.reply({"error": "It failed"}, failure_status)
        if path.endswith("/repos/create"):
            return self.create(json.loads(body))
        if path.endswith("/validate-yaml"):
            return self.reply({})
        parts = path.partition(f"{REPO}/")[2].split("/", 2)
        route, revision, name = [*parts, "", ""][:3]
        revision = unquote(revision) or "main"
        commit = hub.refs.get(revision, revision)
        if REPO not in path or commit not in hub.commits:
            return self.reply({"error": "Not found"}, 404)
        answer = getattr(self, route.replace("-", "_") or "revision")
        return answer(commit, hub.commits[commit], body or unquote(name))

    do_HEAD = do_POST = do_GET

    def create(self, request):
        """Create the repository, or reply with a conflict if it exists."""
        hub = self.server
        existed = hub.private is not None
        if not existed:
            hub.private = bool(request.get("private") or request.get("visibility") == "private")
        prefix = "datasets/" if request.get("type") == "dataset" else ""
        self.reply({"url": f"{hub.address}/{prefix}{REPO}"}, 409 if existed else 200)

    def revision(self, commit, files, _):
        """Describe the repository at one commit."""
        siblings = [{"rfilename": name} for name in files]
        self.reply(
            {"id": REPO, "sha": commit, "private": self.server.private, "siblings": siblings}
        )

    def tree(self, _, files, __):
        """List one page of files, with a link to the next page if there is one."""
        url = urlsplit(self.path)
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + FILES_PER_PAGE
        next_page = f'<{self.server.address}{url.path}?cursor={end}>; rel="next"'
        entries = [self.server.entry(name, content) for name, content in files.items()]
        self.reply(entries[start:end], headers={"Link": next_page} if entries[end:] else {})

    def resolve(self, commit, files, name):
        """Send one file."""
        etag = hashlib.sha1(files[name]).hexdigest()
        self.reply(files[name], headers={"X-Repo-Commit": commit, "ETag": etag})

    def paths_info(self, commit, files, body):
        """Describe the requested files, each with the title of its last commit."""
        hub = self.server
        entries = []
        for name in parse_qs(body.decode())["paths"]:
            last = {"id": commit, "date": "2026-01-01T00:00:00.000Z", "title": hub.titles[name]}
            entries.append(hub.entry(name, files[name]) | {"lastCommit": last})
        self.reply(entries)

    def preupload(self, _, __, body):
        """Tell the client to send every file inside its commit, and none through Git LFS."""
        modes = {"uploadMode": "regular", "shouldIgnore": False}
        self.reply({"files": [file | modes for file in json.loads(body)["files"]]})

    def commit(self, head, _, body):
        """Apply a client's commit, unless it names a parent that is not the head."""
        header, *files = (json.loads(line)["value"] for line in body.splitlines())
        if header.get("parentCommit", head) != head:
            return self.reply({"error": "A commit has happened since"}, 412)
        changes = {
            file["path"]: base64.b64decode(file["content"]) if "content" in file else None
            for file in files
        }
        commit = self.server.commit(changes, header["summary"])
        url = f"{self.server.address}/{REPO}/commit/{commit}"
        return self.reply({"commitUrl": url, "commitOid": commit})

    def reply(self, content, status=200, headers=None):
        """Send bytes as they are, and anything else as JSON."""
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub():
    """Yield a running `StandInHub`."""
    with StandInHub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
