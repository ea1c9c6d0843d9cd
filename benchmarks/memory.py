"""The most memory that a step of the paper's recipe takes, when the trainer is given 12 GB."""

import resource

import models
import psutil
import torch
import tyro
from accelerate import Accelerator
from models import DEVICE

from showharness.train.budget import fit_budget
from showharness.train.learner import Learner, Sample, lora_config
from showharness.train.stepper import Stepper
from showharness.vlm.encoder import Encoder
from showharness.vlm.forward import Prompt
from showharness.vlm.memory import training_bytes

CARD, CONTEXT, BATCH = 12e9, 0.6e9, 32
"""CUDA itself takes about `CONTEXT` bytes of a card."""


def main() -> None:
    before = psutil.Process().memory_info().rss
    backbone, tokens = models.open_model(models.SHAPE)
    steps = list(models.steps(BATCH))
    features = Encoder(backbone, models.SIZE)(tokens.spec.pictures(steps[0][0])).cpu()
    samples = [Sample(Prompt(tokens.prompt(s), features), tokens.answer(a)) for s, a in steps]
    learner, model = Learner(backbone, lora_config(backbone, 64, 0.05)), backbone.model
    shared = samples[0].prompt.ids.index(backbone.image_token)
    own = max(len(sample.prompt.ids + sample.answer) for sample in samples) - shared
    free = CARD - CONTEXT - model.get_memory_footprint() - training_bytes(learner.size)
    budget = fit_budget(model.config, model.dtype, free, BATCH, shared, own, recompute=False)
    stepper = Stepper(learner, Accelerator(), budget)
    stepper.differentiate(samples)
    stepper.update(1e-4)
    if DEVICE.type == "cuda":
        peak = torch.cuda.max_memory_reserved() + CONTEXT
    else:
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"{peak / 1e9:.1f} GB on {DEVICE.type}, in {model.dtype}: {budget}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
