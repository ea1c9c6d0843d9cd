"""The entry point."""

from collections.abc import Sequence
from typing import Annotated

import tyro
from tyro.conf import subcommand

from showharness.cli.datasets import Info, Recover
from showharness.cli.demo import Demo
from showharness.cli.deploying import Eval, Run
from showharness.cli.recording import Collect, Record
from showharness.exits import plain_errors
from showharness.train import lora
from showharness.train.settings import TrainSettings

Command = (
    Demo
    | Record
    | Collect
    | Annotated[Info | Recover, subcommand("data", description="Inspect and repair datasets.")]
    | Annotated[TrainSettings, subcommand("train")]
    | Run
    | Eval
)


def main(arguments: Sequence[str] | None = None) -> None:
    with plain_errors():
        command = tyro.cli(
            Command,
            args=arguments,
            prog="showharness",
            description="Teach a robot arm a task from the keyboard.",
            config=(tyro.conf.FlagCreatePairsOff,),
        )
        if isinstance(command, TrainSettings):
            lora.run(command)
        else:
            command.run()
