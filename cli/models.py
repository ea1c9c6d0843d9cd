"""`serve`, `export`, `import` and `push`: what else is done with a tuned model."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from showharness.cli.common import report
from showharness.errors import require_range
from showharness.train.settings import TrainSettings
from showharness.types import Policy

if TYPE_CHECKING:
    from showharness.vlm.manifest import Manifest


@dataclass(frozen=True)
class Serve:
    """Serve a tuned model, or your own policy, to arms on other machines."""

    policy: str
    """An adapter's folder or Hub id, an export's folder, or python:MODULE:NAME."""
    host: str = "127.0.0.1"
    """Anywhere but on loopback, SHOWHARNESS_TOKEN must be set."""
    port: int = 8760
    """0 takes any that is free."""

    def run(self) -> None:
        from showharness.deploy.serving.http import TOKEN
        from showharness.deploy.serving.server import require_token, serving

        require_token(self.host, token := os.environ.get(TOKEN, "").strip())
        require_range("--port", self.port, 0, 65_535)
        policy, manifest, identity = self._load()
        with serving(policy, manifest, self.host, self.port, token, identity) as address:
            print(f"Serving on {address}", flush=True)
            with suppress(KeyboardInterrupt):
                threading.Event().wait()

    def _load(self) -> tuple[Policy, "Manifest | None", str]:
        from showharness.deploy.policies.python import import_policy, is_python
        from showharness.vlm.manifest import locate_adapter

        if is_python(self.policy):
            return import_policy(self.policy), None, ""
        folder, manifest = locate_adapter(Path(self.policy).expanduser())
        from showharness.deploy.policies.tuned import Tuned

        return Tuned.load(folder, manifest), manifest, manifest.identity(folder)


@dataclass(frozen=True)
class ExportModel:
    """Merge an adapter into its base model, for stock transformers and vLLM."""

    adapter: Positional[Path]
    """Its folder or Hub id."""
    out: Path
    """A new folder."""

    def run(self) -> None:
        from showharness.train.exporting import export

        export(self.adapter, self.out)
        print(f"The merged model is in {self.out}")


@dataclass(frozen=True)
class ImportAdapter:
    """Make one of the original Show-Harness's released adapters ready to run."""

    adapter: Positional[Path]
    """Its folder, or showlab/Show-Harness-VLMs."""
    prompt_file: Path
    """The original's prompts/v3/mvtoken_generator_lite.txt."""
    out: Path
    """A new folder."""
    subfolder: str = ""
    """Such as qwen3_5_2b."""
    model: str = TrainSettings.model
    """The Qwen3.5 model that it was trained on."""

    def run(self) -> None:
        from showharness.train.released import import_adapter

        import_adapter(self.adapter, self.subfolder, self.prompt_file, self.model, self.out)
        print(f"The adapter is in {self.out}")


@dataclass(frozen=True)
class PushAdapter:
    """Upload an adapter, its card and its plots to the Hub."""

    adapter: Positional[Path]
    """Its folder."""
    repo: Positional[str | None] = None
    """OWNER/NAME on the Hub. By default, the folder's name under your account."""
    public: bool = False
    """Let anyone see it."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> None:
        from showharness.train.pushing import push_adapter

        address = push_adapter(self.adapter, self.repo or self.adapter.resolve().name, self.public)
        report({"url": address}, f"Pushed to {address}", self.json)
