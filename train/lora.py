"""Train a LoRA adapter: `accelerate launch train/lora.py --data DATA --out ADAPTER`.

This file only reads the command line. The LoRA set-up and the training loop are in `trainer.py`,
which reads from top to bottom. The flags are in `settings.py`.
"""

import os

import tyro

from showharness.environment import prepare_environment
from showharness.signals import exit_on_error
from showharness.train.settings import TrainSettings
from showharness.train.threads import sleep_while_waiting


def run(settings: TrainSettings) -> None:
    """Train an adapter, and print where it is."""
    sleep_while_waiting()
    from showharness.train.trainer import train  # imported late, so that --help is fast

    train(settings)
    if os.environ.get("RANK", "0") == "0":  # of several processes, only the first prints
        print(f"The adapter is in {settings.out}")


if __name__ == "__main__":
    prepare_environment()
    with exit_on_error():
        run(tyro.cli(TrainSettings, config=(tyro.conf.FlagCreatePairsOff,)))
