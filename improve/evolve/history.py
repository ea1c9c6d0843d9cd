"""Stores every candidate as a commit, in a bare Git repository inside the run's folder.

A *candidate* is one version of the harness file, and the *champion* is the best candidate so far.
The docstring of the `evolve` package explains the probes and the sets of seeds.
"""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from showharness.deploy.intervals import McNemarResult
from showharness.errors import ShowHarnessError, one_line
from showharness.files import explain_invalid, write_text_atomically
from showharness.improve.evolve.promotion import PromotionVerdict

REPOSITORY_FOLDER = "history.git"
HARNESS_FILE = "harness.toml"
CANDIDATE_FILE = "candidate.json"
_GIT_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "showharness evolve",
    "GIT_AUTHOR_EMAIL": "evolve@showharness.invalid",
    "GIT_COMMITTER_NAME": "showharness evolve",
    "GIT_COMMITTER_EMAIL": "evolve@showharness.invalid",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


class Proposal(BaseModel):
    """A harness file that a proposer wants to have scored."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    parent: int | None
    """The number of the candidate that it was made from, or None for the initial harness."""
    harness: str
    """The text of the file."""
    hypothesis: str
    """One line that says why this file should do better than its parent."""
    evidence: list[str]
    """The failures and the probe results on which the proposal is based."""


class Candidate(Proposal):
    """A proposal that has been scored."""

    version: Literal[1] = 1
    number: int
    """The round in which it was proposed. The initial harness is number 0."""
    successes: int
    """Its successes on the development seeds."""
    episodes: int
    """The number of development seeds."""
    confirmation: McNemarResult | None
    """Its paired test against the champion on the confirmation seeds, or None if not tested."""
    verdict: PromotionVerdict


class CandidateHistory:
    """A run's candidates. Each is on a branch `candidate-N`, and `champion` points to the best."""

    def __init__(self, folder: Path) -> None:
        """Read the repository in the run's `folder`. This changes nothing."""
        if not shutil.which("git"):
            raise ShowHarnessError("`evolve` keeps its candidates in Git. Install git.")
        self._path = (folder / REPOSITORY_FOLDER).absolute()
        self.candidates = []
        if (self._path / "HEAD").exists():
            branches = self._git("for-each-ref", "--format=%(refname)", "refs/heads/candidate-*")
            self.candidates = [self._read(number) for number in range(len(branches.split()))]

    @classmethod
    def open_for_writing(cls, folder: Path) -> Self:
        """Create the repository, or mend what a killed run left. The caller must lock `folder`."""
        path = folder / REPOSITORY_FOLDER
        if not (path / "HEAD").exists():
            # `git init` fails on a drive that refuses `chmod`, and these are all that Git needs.
            for name in ("objects", "refs"):
                (path / name).mkdir(parents=True, exist_ok=True)
            write_text_atomically(path / "config", "[core]\nbare = true")
            write_text_atomically(path / "HEAD", "ref: refs/heads/champion")
        for lock in [*path.glob("*.lock"), *path.glob("refs/heads/*.lock")]:
            lock.unlink()
        history = cls(folder)
        if history.candidates:
            history._point_to_champion()
        return history

    @property
    def champion(self) -> Candidate:
        """The last candidate that was promoted, or the initial candidate before any promotion."""
        champions = [
            candidate for candidate in self.candidates if candidate.verdict in ("start", "promoted")
        ]
        return champions[-1]

    def add(self, candidate: Candidate) -> None:
        """Commit a candidate on a new branch, as a child of its parent's commit."""
        tree = self._write_tree(
            {
                HARNESS_FILE: candidate.harness,
                CANDIDATE_FILE: candidate.model_dump_json(indent=2) + "\n",
            }
        )
        parent = () if candidate.parent is None else ("-p", f"candidate-{candidate.parent}")
        score = f"{candidate.successes} of {candidate.episodes}: {candidate.verdict}"
        message = "\n".join([candidate.hypothesis, "", score, *candidate.evidence, ""])
        commit = self._git("commit-tree", tree, *parent, stdin=message)
        self._git("update-ref", f"refs/heads/candidate-{candidate.number}", commit)
        self.candidates.append(candidate)
        self._point_to_champion()

    def _point_to_champion(self) -> None:
        self._git("update-ref", "refs/heads/champion", f"candidate-{self.champion.number}")

    def _write_tree(self, files: dict[str, str]) -> str:
        """Store texts by file name, and return the id of their Git tree.

        This needs no working copy.
        """
        listing = ""
        for name, text in files.items():
            blob = self._git("hash-object", "-w", "--stdin", stdin=text)
            listing += f"100644 blob {blob}\t{name}\n"
        return self._git("mktree", stdin=listing)

    def _read(self, number: int) -> Candidate:
        with explain_invalid(f"candidate-{number} in {self._path}"):
            text = self._git("show", f"candidate-{number}:{CANDIDATE_FILE}")
            return Candidate.model_validate_json(text)

    def _git(self, *arguments: str, stdin: str = "") -> str:
        """Run a Git command, and return its output."""
        # The user's own Git settings, hooks and repositories must be neither used nor changed.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("GIT_")
        }
        process = subprocess.run(
            ["git", f"--git-dir={self._path}", *arguments],
            input=stdin.encode(),
            capture_output=True,
            env=environment | _GIT_ENVIRONMENT,
            check=False,
        )
        if process.returncode:
            cause = one_line(Exception(process.stderr.decode(errors="replace")))
            raise ShowHarnessError(
                f"Git failed in {self._path}: {cause}. Fix the repository, or start a new run "
                "with another --out."
            )
        return process.stdout.decode().strip()
