"""Lists the commands, and runs the one that the arguments name.

Each command is a dataclass with a `run` method. tyro makes a flag from each field, and the flag's
help from the field's docstring. A command imports the code that it calls inside `run`, so that
--help is quick.
"""

import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import subcommand

from showharness import __version__
from showharness.cli import dagger, data, data_exchange, demo, doctor, evolve, models, record, rig
from showharness.cli.common import only_the_report_on_stdout
from showharness.cli.compare import CompareCommand
from showharness.cli.eval import EvalCommand
from showharness.cli.run import RunCommand
from showharness.config_flag import parse_with_config
from showharness.train.lora import TrainCommand

DataCommands = (
    Annotated[data.DataInfoCommand, subcommand("info")]
    | Annotated[data.DataListCommand, subcommand("list")]
    | Annotated[data.DataViewCommand, subcommand("view")]
    | Annotated[data.DataRelabelCommand, subcommand("relabel")]
    | Annotated[data.DataRecoverCommand, subcommand("recover")]
    | Annotated[data_exchange.DataMergeCommand, subcommand("merge")]
    | Annotated[data_exchange.DataSplitCommand, subcommand("split")]
    | Annotated[data.DataDeleteCommand, subcommand("delete")]
    | Annotated[data.DataRestoreCommand, subcommand("restore")]
    | Annotated[data_exchange.DataImportCommand, subcommand("import")]
    | Annotated[data_exchange.DataExportCommand, subcommand("export")]
    | Annotated[data_exchange.DataPushCommand, subcommand("push")]
)
RigCommands = (
    Annotated[rig.RigInitCommand, subcommand("init")]
    | Annotated[rig.RigCheckCommand, subcommand("check")]
    | Annotated[rig.RigCalibrateCommand, subcommand("calibrate")]
    | Annotated[rig.RigHomeCommand, subcommand("home")]
    | Annotated[rig.RigParkCommand, subcommand("park")]
    | Annotated[rig.RigConformCommand, subcommand("conform")]
)
Commands = (
    Annotated[demo.DemoCommand, subcommand("demo")]
    | Annotated[doctor.DoctorCommand, subcommand("doctor")]
    | Annotated[record.RecordCommand, subcommand("record")]
    | Annotated[record.CollectCommand, subcommand("collect")]
    | Annotated[record.RetellCommand, subcommand("retell")]
    | Annotated[
        DataCommands, subcommand("data", description="Inspect, edit, convert and share datasets.")
    ]
    | Annotated[TrainCommand, subcommand("train")]
    | Annotated[dagger.DaggerCommand, subcommand("dagger")]
    | Annotated[RunCommand, subcommand("run")]
    | Annotated[EvalCommand, subcommand("eval")]
    | Annotated[CompareCommand, subcommand("compare")]
    | Annotated[evolve.EvolveCommand, subcommand("evolve")]
    | Annotated[evolve.EvolveLogCommand, subcommand("evolve log")]
    | Annotated[models.ServeCommand, subcommand("serve")]
    | Annotated[models.ExportModelCommand, subcommand("export")]
    | Annotated[models.ImportAdapterCommand, subcommand("import")]
    | Annotated[models.PushAdapterCommand, subcommand("push")]
    | Annotated[RigCommands, subcommand("rig", description="Set up a real rig.")]
)
COMMANDS_WITH_CONFIG = {
    "train": TrainCommand,
    "collect": record.CollectCommand,
    "eval": EvalCommand,
}


def run(arguments: Sequence[str] | None) -> None:
    """Parse the arguments and run the command that they name. With None, use `sys.argv`."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["--version"]:
        print(f"showharness {__version__}")
        return
    if words[:2] == ["evolve", "log"]:  # in tyro, a command cannot also be a group of commands
        words[:2] = ["evolve log"]
    command = _expand_home(_parse_with_config(words))
    if getattr(command, "json", False) and not isinstance(command, TrainCommand):
        with only_the_report_on_stdout():
            command.run()
    else:  # `train` also runs as a script of its own, and so it prints its JSON by itself
        command.run()


def _parse_with_config(words: list[str]) -> Any:
    if not words or words[0] not in COMMANDS_WITH_CONFIG:
        return _parse(words)
    name, *flags = words
    return parse_with_config(
        name, COMMANDS_WITH_CONFIG[name], flags, lambda flags: _parse([name, *flags])
    )


def _parse(words: list[str]) -> Any:
    return tyro.cli(
        Commands,
        args=words,
        prog="showharness",
        description="Teach a robot arm a task from the keyboard. --version prints the version.",
        config=(tyro.conf.FlagCreatePairsOff,),
    )


def _expand_home(command: Any) -> Any:
    """Expand ~ in the command's paths. A shell does not do that in --out=~/data."""
    values = {field.name: getattr(command, field.name) for field in fields(command)}
    paths = {name: value.expanduser() for name, value in values.items() if isinstance(value, Path)}
    return replace(command, **paths)
