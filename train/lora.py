"""Fit a LoRA adapter: `accelerate launch train/lora.py --data DATA --out ADAPTER`."""

import os

import tyro

from showharness.exits import plain_errors
from showharness.train.settings import TrainSettings


def run(settings: TrainSettings) -> None:
    from showharness.train.trainer import train  # torch is slow to import, and --help needs none

    train(settings)
    if os.environ.get("RANK", "0") == "0":
        print(f"The adapter is in {settings.out}")


if __name__ == "__main__":
    with plain_errors():
        run(tyro.cli(TrainSettings, config=(tyro.conf.FlagCreatePairsOff,)))
