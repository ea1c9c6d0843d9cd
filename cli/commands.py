"""Every command."""

import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import subcommand

from showharness import __version__
from showharness.cli.common import only_the_report_on_stdout
from showharness.cli.dagger import Dagger
from showharness.cli.datasets import Delete, Info, Recover, Restore, View
from showharness.cli.demo import Demo
from showharness.cli.deploying import Run
from showharness.cli.evaluating import Compare, Eval
from showharness.cli.evolving import Evolve, Log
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
    | Evolve
    | Annotated[Log, subcommand("evolve log")]
    | Serve
    | Annotated[ExportModel, subcommand("export")]
    | Annotated[ImportAdapter, subcommand("import")]
    | Annotated[PushAdapter, subcommand("push")]
    | Annotated[RigCommand, subcommand("rig", description="Set up a real rig.")]
)


def run(arguments: Sequence[str] | None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["--version"]:
        print(f"showharness {__version__}")
        return
    if words[:2] == ["evolve", "log"]:  # tyro has no command that is also a group
        words[:2] = ["evolve log"]
    command = tyro.cli(
        Command,
        args=words,
        prog="showharness",
        description="Teach a robot arm a task from the keyboard. --version prints the version.",
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    values = {field.name: getattr(command, field.name) for field in fields(command)}
    paths: dict[str, Any] = {n: v.expanduser() for n, v in values.items() if isinstance(v, Path)}
    command = replace(command, **paths)  # a shell leaves the ~ in --out=~/data
    if isinstance(command, TrainSettings):
        lora.run(command)
    elif getattr(command, "json", False):
        with only_the_report_on_stdout():
            command.run()
    else:
        command.run()
