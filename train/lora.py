"""Train a LoRA adapter: `accelerate launch train/lora.py --data DATA --out ADAPTER`.

This file only reads the command line. The LoRA set-up and the training loop are in `trainer.py`,
which reads from top to bottom. The flags are in `settings.py`.
"""

import json
import os
import sys
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import tyro

from showharness.config_flag import ConfigFlag, parse_with_config
from showharness.environment import prepare_environment
from showharness.errors import ShowHarnessError
from showharness.signals import exit_on_error
from showharness.train.settings import TrainSettings
from showharness.train.threads import sleep_while_waiting


@dataclass(frozen=True)
class TrainCommand(ConfigFlag, TrainSettings):
    """Train a LoRA adapter on one or more datasets."""

    out: Path | None = None  # type: ignore[assignment]
    """The folder to write the adapter to. It is required, except with --estimate."""
    estimate: bool = False
    """Train nothing. Time a few steps, and print the run's steps, minutes, memory and cache."""
    json: bool = False
    """Print the result as one JSON object."""

    def __post_init__(self) -> None:
        """Check nothing yet, because the file of --config may still add flags."""

    def run(self) -> None:
        """Train or estimate, and print the result."""
        if self.out is None and (self.resume or not self.estimate):
            raise ShowHarnessError("Give the adapter's folder with --out.")
        values = {flag.name: getattr(self, flag.name) for flag in fields(TrainSettings)}
        values["out"] = self.out or Path()
        settings = TrainSettings(**values)
        sleep_while_waiting()
        result, text = _estimate(settings) if self.estimate else _train(settings)
        if os.environ.get("RANK", "0") == "0":  # of several processes, only the first prints
            print(json.dumps(result) if self.json else text)


def _train(settings: TrainSettings) -> tuple[dict[str, Any], str]:
    from showharness.train.trainer import train  # imported late, so that --help is fast

    manifest = train(settings)
    data_changed = settings.data_digest not in (None, manifest.data_digest)
    result = {"adapter": str(settings.out), **manifest.training, "data_changed": data_changed}
    note = ". The data changed since the run that it repeats." if data_changed else ""
    return result, f"The adapter is in {settings.out}{note}"


def _estimate(settings: TrainSettings) -> tuple[dict[str, Any], str]:
    started = time.monotonic()  # the real run also waits for these imports
    from showharness.train.estimate import estimate_training

    estimate = estimate_training(settings, import_seconds=time.monotonic() - started)
    return asdict(estimate), str(estimate)


def _parse(words: list[str]) -> TrainCommand:
    return tyro.cli(TrainCommand, args=words, config=(tyro.conf.FlagCreatePairsOff,))


if __name__ == "__main__":
    prepare_environment()
    with exit_on_error():
        parse_with_config("train", TrainCommand, sys.argv[1:], _parse).run()
