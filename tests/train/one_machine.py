"""Plays one machine in several runs, and records what happened in each. See `test_machines.py`.

Starting a process takes longer than a tiny run, so one process does all the runs.

Usage: python one_machine.py RUNS.json RESULTS.pt
"""

import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import torch
from accelerate import Accelerator
from torch.distributed.distributed_c10d import _set_pg_timeout

from showharness import ShowHarnessError
from showharness.train import trainer
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.settings import TrainSettings
from showharness.train.step import OptimiserStepper

SHORT_TIMEOUT = timedelta(seconds=0.5)
"""Stands for the ten minutes after which NCCL gives up. It applies until training begins."""


def play(settings, variables, delay_s=None):
    """Train once. With `delay_s`, the timeout is short and the first cache look-up is that late."""
    result = {"error": None, "encoded": [], "gradients": []}
    write, claim, update = FeatureCache.write, FeatureCache.claim, OptimiserStepper.update
    loop, delays = trainer._training_loop, [delay_s or 0]

    def record_write(cache, path, pictures):
        result["encoded"].append(path.name)
        write(cache, path, pictures)

    def look_slowly(cache, *block):
        time.sleep(delays.pop() if delays else 0)
        return claim(cache, *block)

    def record_update(stepper, rate):
        result["gradients"].append(stepper.gradient.clone())
        update(stepper, rate)

    def loop_patiently(run):
        _set_pg_timeout(timedelta(minutes=1))
        loop(run)

    _set_pg_timeout(timedelta(minutes=1) if delay_s is None else SHORT_TIMEOUT)
    with (
        patch.dict(os.environ, variables),
        patch.multiple(FeatureCache, write=record_write, claim=look_slowly),
        patch.object(OptimiserStepper, "update", record_update),
        patch.object(trainer, "_training_loop", loop_patiently),
        patch.object(Accelerator, "end_training"),  # it would disconnect the processes
    ):
        try:
            trainer.train(TrainSettings(**settings))
        except (ShowHarnessError, RuntimeError) as error:
            result["error"] = str(error)
    return result


if __name__ == "__main__":
    runs, results = map(Path, sys.argv[1:])
    Accelerator(cpu=True)
    torch.save({name: play(**run) for name, run in json.loads(runs.read_text()).items()}, results)
