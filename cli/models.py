"""The commands `serve`, `export`, `import` and `push`, which work on a tuned model."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from showharness.cli.common import print_report
from showharness.errors import require_range
from showharness.progress import print_status
from showharness.train.settings import DEFAULT_MODEL
from showharness.types import Policy, Setup

if TYPE_CHECKING:
    from showharness.vlm.manifest import Manifest


@dataclass(frozen=True)
class ServeCommand:
    """Serve a tuned model, or your own policy, to arms on other machines."""

    policy: str
    """The policy to serve: an adapter's folder or Hub id, a folder that `showharness export` wrote,
    or python:MODULE:NAME."""
    host: str = "127.0.0.1"
    """The address to listen on. The default serves only this machine. To serve other machines, set
    the environment variable SHOWHARNESS_TOKEN to the same secret on this machine and on those
    machines."""
    port: int = 8760
    """The TCP port to listen on. With 0, any free port is used."""
    base_model: str | None = None
    """The folder or Hub id of the adapter's base model, if it has moved. It must be the same model.
    By default, the model is loaded from where it was in training."""

    def run(self) -> None:
        from showharness.deploy.serving.server import require_token, serve_policy
        from showharness.deploy.serving.wire import TOKEN_VARIABLE

        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        require_token(self.host, token)
        require_range("--port", self.port, 0, 65_535)
        policy, manifest, identity = self._load_policy()
        print_status(_describe_policy(self.policy, manifest, identity))
        server = serve_policy(policy, manifest, self.host, self.port, token, identity, print_status)
        with server as address:
            print(f"Serving on {address}", flush=True)
            with suppress(KeyboardInterrupt):
                threading.Event().wait()  # blocks until Ctrl-C

    def _load_policy(self) -> tuple[Policy, "Manifest | None", str]:
        """Return the policy, its manifest (its saved settings) and a text that identifies it.

        For a Python policy, the manifest is None and the text is empty.
        """
        from showharness.deploy.policies.base_model import require_adapter_for
        from showharness.deploy.policies.python import import_policy, is_python_policy
        from showharness.vlm.manifest import locate_adapter

        require_adapter_for(self.base_model, self.policy)
        if is_python_policy(self.policy):
            return import_policy(self.policy), None, ""
        folder, manifest = locate_adapter(Path(self.policy).expanduser())
        # This imports torch, which is slow, so a wrong path is reported first.
        from showharness.deploy.policies.adapter import AdapterPolicy

        policy = AdapterPolicy.load(folder, manifest, self.base_model)
        return policy, manifest, manifest.identity(folder)


def _describe_policy(name: str, manifest: "Manifest | None", identity: str) -> str:
    if manifest is None:
        return f"The policy is {name}."
    setup = Setup(manifest.arms, manifest.prompt.cameras)
    return (
        f"The policy is {name}, with the identity {identity}. It tunes {manifest.base_model} for "
        f"{setup}, with steps of {100 * manifest.step_m:g} cm."
    )


@dataclass(frozen=True)
class ExportModelCommand:
    """Merge an adapter into its base model, so that plain transformers or vLLM can load it."""

    adapter: Positional[Path]
    """The adapter's folder or Hub id."""
    out: Path
    """A new folder to write the merged model to."""
    base_model: str | None = None
    """The folder or Hub id of the adapter's base model, if it has moved. It must be the same model.
    By default, the model is loaded from where it was in training."""

    def run(self) -> None:
        from showharness.train.exporting import export_merged

        export_merged(self.adapter, self.out, self.base_model)
        print(f"The merged model is in {self.out}")


@dataclass(frozen=True)
class ImportAdapterCommand:
    """Make one of the original Show-Harness's released adapters ready to run."""

    adapter: Positional[Path]
    """The released adapter's folder, or the Hub id showlab/Show-Harness-VLMs."""
    prompt_file: Path
    """The file prompts/v3/mvtoken_generator_lite.txt from the original Show-Harness code."""
    out: Path
    """A new folder to write the imported adapter to."""
    subfolder: str = ""
    """The adapter's subfolder, such as qwen3_5_2b, if the source holds several adapters."""
    model: str = DEFAULT_MODEL
    """The Hub id or folder of the Qwen3.5 model that the adapter was trained on."""

    def run(self) -> None:
        from showharness.train.importing import import_adapter

        import_adapter(self.adapter, self.subfolder, self.prompt_file, self.model, self.out)
        print(f"The adapter is in {self.out}")


@dataclass(frozen=True)
class PushAdapterCommand:
    """Upload an adapter, its model card (README) and its plots to the Hub."""

    adapter: Positional[Path]
    """The adapter's folder."""
    repo: Positional[str | None] = None
    """The Hub repository, as OWNER/NAME. By default, the folder's name under your account."""
    public: bool = False
    """Make a new repository public. By default, it is private."""
    json: bool = False
    """Print the result as one JSON object."""

    def run(self) -> None:
        from showharness.train.pushing import push_adapter

        address = push_adapter(self.adapter, self.repo or self.adapter.resolve().name, self.public)
        print_report({"url": address}, f"Pushed to {address}", self.json)
