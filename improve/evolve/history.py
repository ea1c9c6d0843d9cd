"""Every candidate, as a commit in a bare Git repository of the run's own."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from showharness.deploy.intervals import Paired
from showharness.errors import ShowHarnessError, reason
from showharness.improve.evolve.promotion import Verdict

REPOSITORY, HARNESS, RECORD = "history.git", "harness.toml", "candidate.json"
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "showharness evolve"), ("EMAIL", "evolve@showharness.invalid"))
}


class Proposal(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    parent: int | None
    harness: str
    hypothesis: str
    evidence: list[str]


class Candidate(Proposal):
    version: Literal[1] = 1
    number: int
    """Also its round."""
    successes: int
    episodes: int
    """On the development seeds."""
    confirmation: Paired | None
    verdict: Verdict


class History:
    def __init__(self, folder: Path) -> None:
        if not shutil.which("git"):
            raise ShowHarnessError("`evolve` keeps its candidates in Git. Install git.")
        self._path = (folder / REPOSITORY).absolute()
        self._git("init", "--bare", "--quiet", "--initial-branch=champion", "--template=")
        branches = self._git("for-each-ref", "--format=%(refname)", "refs/heads/candidate-*")
        self.candidates = [self._read(number) for number in range(len(branches.split()))]

    @property
    def champion(self) -> Candidate:
        return [c for c in self.candidates if c.verdict in ("start", "promoted")][-1]

    def add(self, candidate: Candidate) -> None:
        files = {HARNESS: candidate.harness, RECORD: candidate.model_dump_json(indent=2) + "\n"}
        blobs = {n: self._git("hash-object", "-w", "--stdin", given=t) for n, t in files.items()}
        listing = "".join(f"100644 blob {blob}\t{name}\n" for name, blob in blobs.items())
        parent = () if candidate.parent is None else ("-p", f"candidate-{candidate.parent}")
        score = f"{candidate.successes} of {candidate.episodes}: {candidate.verdict}"
        message = "\n".join([candidate.hypothesis, "", score, *candidate.evidence, ""])
        commit = self._git(
            "commit-tree", self._git("mktree", given=listing), *parent, given=message
        )
        self._git("update-ref", f"refs/heads/candidate-{candidate.number}", commit)
        self.candidates.append(candidate)
        self._git("update-ref", "refs/heads/champion", f"candidate-{self.champion.number}")

    def _read(self, number: int) -> Candidate:
        try:
            return Candidate.model_validate_json(self._git("show", f"candidate-{number}:{RECORD}"))
        except ValueError as error:
            raise ShowHarnessError(
                f"candidate-{number} in {self._path} is not valid: {reason(error)}. Restore it or, "
                "if a later showharness wrote it, upgrade."
            ) from error

    def _git(self, *arguments: str, given: str = "") -> str:
        """None of the user's own settings, hooks or repositories are touched."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        own |= _AUTHOR | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", f"--git-dir={self._path}", *arguments]
        done = subprocess.run(
            command, input=given.encode(), capture_output=True, env=own, check=False
        )
        if done.returncode:
            why = reason(Exception(done.stderr.decode(errors="replace")))
            raise ShowHarnessError(f"Git failed in {self._path}: {why}. Mend it, or start anew.")
        return done.stdout.decode().strip()
