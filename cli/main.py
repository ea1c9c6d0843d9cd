"""The entry point."""

from collections.abc import Sequence
from typing import Annotated

import tyro
from tyro.conf import subcommand

from showharness.cli.datasets import Delete, Info, Recover, Restore, View
from showharness.cli.demo import Demo
from showharness.cli.deploying import Eval, Run
from showharness.cli.recording import Collect, Record
from showharness.cli.rigs import Calibrate, Check, Conform, Home, Init, Park
from showharness.cli.transfers import Export, Import, Merge, Push, Split
from showharness.exits import plain_errors
from showharness.train import lora
from showharness.train.settings import TrainSettings

Data = Info | View | Recover | Merge | Split | Delete | Restore | Import | Export | Push
RigCommand = Init | Check | Calibrate | Home | Park | Conform
Command = (
    Demo
    | Record
    | Collect
    | Annotated[Data, subcommand("data", description="Inspect, edit, convert and share datasets.")]
    | Annotated[TrainSettings, subcommand("train")]
    | Run
    | Eval
    | Annotated[RigCommand, subcommand("rig", description="Set up a real rig.")]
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
