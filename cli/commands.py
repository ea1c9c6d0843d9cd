"""Every command."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import subcommand

from showharness.cli.dagger import Dagger
from showharness.cli.datasets import Delete, Info, Recover, Restore, View
from showharness.cli.demo import Demo
from showharness.cli.deploying import Run
from showharness.cli.evaluating import Compare, Eval
from showharness.cli.models import ExportModel, ImportAdapter, PushAdapter, Serve
from showharness.cli.recording import Collect, Record, Retell
from showharness.cli.rigs import Calibrate, Check, Conform, Home, Init, Park
from showharness.cli.transfers import Export, Import, Merge, Push, Split
from showharness.train import lora
from showharness.train.settings import TrainSettings

Data = Info | View | Recover | Merge | Split | Delete | Restore | Import | Export | Push
RigCommand = Init | Check | Calibrate | Home | Park | Conform
Command = (
    Demo
    | Record
    | Collect
    | Retell
    | Annotated[Data, subcommand("data", description="Inspect, edit, convert and share datasets.")]
    | Annotated[TrainSettings, subcommand("train")]
    | Dagger
    | Run
    | Eval
    | Compare
    | Serve
    | Annotated[ExportModel, subcommand("export")]
    | Annotated[ImportAdapter, subcommand("import")]
    | Annotated[PushAdapter, subcommand("push")]
    | Annotated[RigCommand, subcommand("rig", description="Set up a real rig.")]
)


def run(arguments: Sequence[str] | None) -> None:
    command = tyro.cli(
        Command,
        args=arguments,
        prog="showharness",
        description="Teach a robot arm a task from the keyboard.",
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    values = {field.name: getattr(command, field.name) for field in fields(command)}
    paths: dict[str, Any] = {n: v.expanduser() for n, v in values.items() if isinstance(v, Path)}
    command = replace(command, **paths)  # a shell leaves the ~ in --out=~/data
    if isinstance(command, TrainSettings):
        lora.run(command)
    else:
        command.run()
