"""The harness file: a table for each plugin. It is data, and runs no code of its own."""

import hashlib
import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from showharness.deploy.hosted.settings import Hosting
from showharness.deploy.plugins import Fit, Plugin
from showharness.entry_points import installed, load
from showharness.errors import ShowHarnessError, reason
from showharness.text import read_text

ZERO_SHOT = ("camera_guidance", "proprioception", "history")
"""A hosted policy has these unless the file turns them off."""


@dataclass(frozen=True)
class Harness:
    """The empty one changes nothing."""

    text: str = ""
    path: Path = field(default=Path("harness.toml"))

    @classmethod
    def read(cls, path: str | Path | None) -> Self:
        """All that needs no policy is checked at once."""
        harness = cls(read_text(Path(path)), Path(path)) if path else cls()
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
        return any(plugin.learns_across_episodes for plugin in self.plugins().values())

    def hosting(self) -> Hosting:
        table = self._tables().get("hosted", {})
        with self._explained("hosted"):
            return Hosting.model_validate(table, context=self.path.parent)

    def plugins(self, hosted: bool = False) -> dict[str, Plugin]:
        """Those that are enabled, from the outermost to the one next to the policy."""
        tables: dict[str, dict[str, Any]] = {name: {} for name in ZERO_SHOT if hosted}
        tables |= self._tables()
        tables.pop("hosted", None)
        enabled = {}
        for name, table in tables.items():
            with self._explained(name):
                kind, keys = _plugin_class(name), dict(table)
                if TypeAdapter(bool).validate_python(keys.pop("enabled", True)):
                    enabled[name] = kind.model_validate(keys, context=self.path.parent)
        plugins = dict(sorted(enabled.items(), key=lambda pair: pair[1].stack_position))
        with self._explained():
            if len(rivals := [name for name, p in plugins.items() if p.gives_subtasks]) > 1:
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


def _table_name(typed: str) -> str:
    return "_".join(typed.lower().replace("-", " ").split())


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    folded = {_table_name(key): value for key, value in table.items()}
    if len(folded) < len(table):
        raise ValueError("a name stands twice, in different spellings. Keep one")
    return folded


def _plugin_class(name: str) -> type[Plugin]:
    points = {_table_name(own): point for own, point in installed("plugins").items()}
    if name not in points:
        raise ValueError(f"the tables are {', '.join(['hosted', *points])}")
    kind: type[Plugin] = load(points[name], Plugin)
    return kind
