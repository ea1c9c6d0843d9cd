"""Reads a harness file, which is TOML with a section for each plugin.

A harness is the set of plugins around a policy (see the `plugins` module). The file is data, and
holds no code. In this module, "table" always means a TOML table, which is a section of the file.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from showharness.config import parse_toml
from showharness.deploy.hosted.settings import HostedSettings
from showharness.deploy.plugins import Plugin, PolicyContext
from showharness.entry_points import find_entry_points, load_entry_point
from showharness.errors import ShowHarnessError, one_line
from showharness.text import read_text

ZERO_SHOT_PLUGINS = ("camera_guidance", "proprioception", "history")
"""A hosted policy has these plugins unless the file turns them off."""


@dataclass(frozen=True)
class HarnessFile:
    """The text of a harness file, parsed on demand. The default is empty, and changes nothing."""

    text: str = ""
    path: Path = field(default=Path("harness.toml"))
    """Names the file in errors. Relative paths in the text start from its folder."""

    @classmethod
    def read(cls, path: str | Path | None) -> Self:
        """Read a file, and make every check that does not depend on the policy.

        If `path` is None, the harness has no plugins.
        """
        harness = cls(read_text(Path(path)), Path(path)) if path else cls()
        # Both calls raise an error for a bad section.
        harness.hosted_settings()
        harness.plugins()
        return harness

    @property
    def digest(self) -> str:
        """A hash of the settings that ignores their order and layout, or "" if there are none."""
        tables = self._tables()
        if not tables:
            return ""
        settings = json.dumps(tables, sort_keys=True, default=str)
        return hashlib.sha256(settings.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        if not self.digest:
            return ""
        return f"{', '.join(sorted(self._tables()))} ({self.digest})"

    @property
    def needs_episode_order(self) -> bool:
        """Whether episodes must run in order, because a plugin learns from earlier episodes."""
        return any(plugin.learns_across_episodes for plugin in self.plugins().values())

    def hosted_settings(self) -> HostedSettings:
        """Return the settings in the `[hosted]` section."""
        table = self._tables().get("hosted", {})
        with self._explain_errors("hosted"):
            return HostedSettings.model_validate(table, context=self.path.parent)

    def plugins(self, hosted: bool = False) -> dict[str, Plugin]:
        """Return the enabled plugins by name, from the outermost to the one next to the policy.

        Args:
            hosted: Whether the policy is a hosted model, which has `ZERO_SHOT_PLUGINS` by default.
        """
        tables: dict[str, dict[str, Any]] = {}
        if hosted:
            tables = {name: {} for name in ZERO_SHOT_PLUGINS}
        tables |= self._tables()
        tables.pop("hosted", None)
        enabled = {}
        for name, table in tables.items():
            with self._explain_errors(name):
                plugin_class = _plugin_class(name)
                settings = dict(table)
                if TypeAdapter(bool).validate_python(settings.pop("enabled", True)):
                    enabled[name] = plugin_class.model_validate(settings, context=self.path.parent)
                    enabled[name]._section = name
        # The sort is stable, so plugins with the same position keep the file's order.
        plugins = dict(sorted(enabled.items(), key=lambda item: item[1].stack_position))
        planners = [name for name, plugin in plugins.items() if plugin.gives_subtasks]
        with self._explain_errors():
            if len(planners) > 1:
                raise ValueError(
                    f"[{planners[0]}] and [{planners[1]}] both give subtasks. Keep one"
                )
        return plugins

    def prepare_plugins(self, context: PolicyContext) -> tuple[Plugin, ...]:
        """Return the enabled plugins, after each has checked that it suits the policy and rig."""
        plugins = self.plugins(context.hosted)
        for name, plugin in plugins.items():
            with self._explain_errors(name):
                plugin.prepare(context)
        return tuple(plugins.values())

    def document(self) -> dict[str, Any]:
        """Return the parsed sections and the list of `rules`, with names in lower_snake_case."""
        with self._explain_errors():
            tables = _with_canonical_keys(parse_toml(self.text))
            tables.pop("version", None)
            rules = tables.pop("rules", [])
            if not isinstance(rules, list):
                raise ValueError("write [[rules]] above each rule")
            rules = [_parse_table("rules", rule) for rule in rules]
            document: dict[str, Any] = {
                name: _parse_table(name, table) for name, table in tables.items()
            }
            if rules:
                document["rules"] = rules
            return document

    def _tables(self) -> dict[str, dict[str, Any]]:
        """Return the sections by name. The list of rules becomes its plugin's `each` setting."""
        tables = self.document()
        if "rules" in tables:
            tables["rules"] = {"each": tables["rules"]}
        return tables

    @contextmanager
    def _explain_errors(self, table: str = "") -> Iterator[None]:
        """Turn an error in the block into one that names the file and the section."""
        try:
            yield
        except (ValueError, RuntimeError) as error:
            subject = f"[{table}] in {self.path}" if table else f"The harness file {self.path}"
            raise ShowHarnessError(f"{subject} is refused: {one_line(error)}.") from error


def _parse_table(name: str, table: Any) -> dict[str, Any]:
    if isinstance(table, list):
        raise ValueError(f"only [[rules]] takes two brackets, and [[{name}]] does not")
    if not isinstance(table, dict):
        raise ValueError(f"{name} is not a table. Write [{name}], or put it in one")
    return _with_canonical_keys(table)


def _canonical_name(name: str) -> str:
    """Return a name in lower_snake_case, so that `Adaptive-Step` means `adaptive_step`."""
    return "_".join(name.lower().replace("-", " ").split())


def _with_canonical_keys(table: dict[str, Any]) -> dict[str, Any]:
    canonical = {_canonical_name(key): value for key, value in table.items()}
    if len(canonical) < len(table):
        raise ValueError("a name appears twice, in different spellings. Keep one")
    return canonical


def _plugin_class(name: str) -> type[Plugin]:
    entry_points = {
        _canonical_name(key): point for key, point in find_entry_points("plugins").items()
    }
    if name not in entry_points:
        raise ValueError(f"the tables are {', '.join(['hosted', *entry_points])}")
    plugin_class: type[Plugin] = load_entry_point(entry_points[name], Plugin)
    return plugin_class
