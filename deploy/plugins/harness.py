"""The harness file: a table for each plugin. It is data, and runs no code of its own."""

import hashlib
import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from showharness.deploy.hosted.settings import Hosting
from showharness.deploy.plugins.adaptive_step import AdaptiveStep
from showharness.deploy.plugins.base import Fit, Plugin
from showharness.deploy.plugins.cameras import CameraGuidance
from showharness.deploy.plugins.chunking import Chunking
from showharness.deploy.plugins.guard import Guard
from showharness.deploy.plugins.history import History
from showharness.deploy.plugins.planner import Planner
from showharness.deploy.plugins.proprioception import Proprioception
from showharness.deploy.plugins.recovery import Recovery
from showharness.deploy.plugins.reviewer import Reviewer
from showharness.deploy.plugins.rules import Rules
from showharness.deploy.plugins.situated import SituatedPlanning
from showharness.deploy.plugins.subtasks import Subtasks
from showharness.deploy.plugins.visual_prompt import VisualPrompt
from showharness.errors import ShowHarnessError, reason
from showharness.text import read_text

GROUP = "showharness.plugins"
BUILT_IN: dict[str, type[Plugin]] = {
    "reviewer": Reviewer,
    "rules": Rules,
    "recovery": Recovery,
    "planner": Planner,
    "subtasks": Subtasks,
    "situated_planning": SituatedPlanning,
    "visual_prompt": VisualPrompt,
    "camera_guidance": CameraGuidance,
    "proprioception": Proprioception,
    "history": History,
    "guard": Guard,
    "adaptive_step": AdaptiveStep,
    "chunking": Chunking,
}
"""From the outermost, which looks first and has the last word, to the one next to the policy."""
PLANNERS = ("planner", "subtasks", "situated_planning")
ZERO_SHOT = ("camera_guidance", "proprioception", "history")
"""A hosted policy has these unless the file turns them off."""


@dataclass(frozen=True)
class Harness:
    """The empty one changes nothing."""

    text: str = ""
    path: Path = field(default=Path("harness.toml"))

    @classmethod
    def read(cls, path: Path | None) -> Self:
        """All that needs no policy is checked at once."""
        harness = cls(read_text(path), path) if path else cls()
        harness.hosting(), harness.plugins()
        return harness

    @property
    def digest(self) -> str:
        """Of its settings, however they are laid out."""
        settings = json.dumps(tables := self._tables(), sort_keys=True, default=str)
        return hashlib.sha256(settings.encode()).hexdigest()[:16] if tables else ""

    def __str__(self) -> str:
        return self.digest and f"{', '.join(sorted(self._tables()))} ({self.digest})"

    @property
    def in_order(self) -> bool:
        """Whether an episode depends on those before it."""
        return "reviewer" in self.plugins()

    def hosting(self) -> Hosting:
        table = self._tables().get("hosted", {})
        with self._explained("hosted"):
            return Hosting.model_validate(table, context=self.path.parent)

    def plugins(self, hosted: bool = False) -> dict[str, Plugin]:
        """Other packages' come before ours."""
        tables: dict[str, dict[str, Any]] = {name: {} for name in ZERO_SHOT if hosted}
        tables |= self._tables()
        tables.pop("hosted", None)
        plugins = {}
        for name in [
            *(n for n in tables if n not in BUILT_IN),
            *(n for n in BUILT_IN if n in tables),
        ]:
            with self._explained(name):
                kind, table = _kind(name), dict(tables[name])
                if TypeAdapter(bool).validate_python(table.pop("enabled", True)):
                    plugins[name] = kind.model_validate(table, context=self.path.parent)
        with self._explained():
            if len(rivals := [name for name in PLANNERS if name in plugins]) > 1:
                raise ValueError(f"[{rivals[0]}] and [{rivals[1]}] both give subtasks. Keep one")
        return plugins

    def prepared(self, fit: Fit) -> tuple[Plugin, ...]:
        for name, plugin in (plugins := self.plugins(fit.hosted)).items():
            with self._explained(name):
                plugin.prepare(fit)
        return tuple(plugins.values())

    def document(self) -> dict[str, Any]:
        """Its tables and its list of `rules`, with names in their usual spelling."""
        with self._explained():
            tables = _folded(tomllib.loads(self.text))
            if tables.pop("version", 1) != 1:
                raise ValueError("the version must be 1. If a later showharness wrote it, upgrade")
            if not isinstance(rules := tables.pop("rules", []), list):
                raise ValueError("write [[rules]] above each rule")
            listed = {"rules": [_table("rules", rule) for rule in rules]} if rules else {}
            return {name: _table(name, table) for name, table in tables.items()} | listed

    def _tables(self) -> dict[str, dict[str, Any]]:
        return {n: {"each": t} if n == "rules" else t for n, t in self.document().items()}

    @contextmanager
    def _explained(self, table: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError) as error:
            what = f"[{table}] in {self.path}" if table else f"The harness file {self.path}"
            raise ShowHarnessError(
                f"{what} is refused: {reason(error)}. docs/harness.md leads to the keys."
            ) from error


def _table(name: str, table: Any) -> dict[str, Any]:
    if isinstance(table, list):
        raise ValueError(f"only [[rules]] takes two brackets, and [[{name}]] does not")
    if not isinstance(table, dict):
        raise ValueError(f"{name} is not a table. Write [{name}], or put it in one")
    return _folded(table)


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    folded = {"_".join(key.lower().replace("-", " ").split()): v for key, v in table.items()}
    if len(folded) < len(table):
        raise ValueError("a name stands twice, in different spellings. Keep one")
    return folded


def _kind(name: str) -> type[Plugin]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    others = _folded({point.name: point for point in entry_points(group=GROUP)})
    if name not in others:
        raise ValueError(f"the tables are {', '.join(['hosted', *BUILT_IN, *others])}")
    try:
        kind = others[name].load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"it does not load ({reason(error)}). Install it again") from error
    if not (isinstance(kind, type) and issubclass(kind, Plugin)):
        raise ValueError(f"{others[name].value} is not a subclass of Plugin")
    return kind
