"""Measure training samples a second: our trainer against transformers' Trainer with PEFT.

The two take steps in turn, so that they meet the same load. The first round is a warm-up, and is
not counted:

    python benchmarks/train.py --savings
"""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import median

import models
from models import DEVICE, QWEN_SHAPE, time_call
from trainers import OurTrainer, TrainingBatch, plan_memory, run_baseline

EPOCHS = 40
"""Our trainer encodes each picture once, so that time is divided among this many epochs."""


def measure(
    name: str, batch_size: int, rounds: int, peer: str, savings: bool, as_json: bool
) -> None:
    """Time both trainers on the model `name`, and print the figures."""
    backbone, tokens = models.open_model(name)
    steps = list(models.random_steps(batch_size * (rounds + 1)))
    batches = [
        TrainingBatch(tokens, steps[start : start + batch_size])
        for start in range(0, len(steps), batch_size)
    ]
    frozen_count = models.count_linear_weights(backbone.language_model)
    plan, baseline_micro_batch = plan_memory(backbone, batches[0])
    encode_seconds, step_seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        ours = None

        def take_our_step(batch: TrainingBatch) -> None:
            nonlocal ours
            if ours is None:  # made late, as the baseline must be the first to set up accelerate
                ours = OurTrainer(backbone, plan, Path(folder))
            encode_seconds.append(time_call(ours.encode, batch))
            step_seconds.append(time_call(ours.step, batch))

        _, *baseline_seconds = run_baseline(
            models.copy_sharing_weights(backbone),
            batches,
            baseline_micro_batch,
            peer,
            take_our_step,
        )
        ablations = ours.time_ablations(batches[-1]) if savings else {}

    median_encode = median(encode_seconds[1:])
    median_step = median(step_seconds[1:])
    our_seconds = [step + median_encode / EPOCHS for step in step_seconds[1:]]
    speedups = [baseline / our for baseline, our in zip(baseline_seconds, our_seconds, strict=True)]

    # A step computes the prefix once in each micro-batch, and never computes a sample's last token.
    lengths = []
    for batch in batches:
        for prompt, answer in zip(batch.prompts, batch.answers, strict=True):
            lengths.append(len(prompt + answer))
    prefix_tokens = batches[0].prompts[0].index(backbone.image_token)
    tokens_per_step = prefix_tokens * math.ceil(batch_size / plan.part_size)
    tokens_per_step += sum(length - prefix_tokens - 1 for length in lengths) / len(batches)
    # Per token, a frozen weight costs 4 operations, and a trained one 2 more for its gradient.
    flops = tokens_per_step * (4 * frozen_count + 6 * ours.stepper.model.trainable_count)
    peak_flops = models.peak_flops(backbone.model.dtype)

    figures = {
        "model": name,
        "unit": "samples a second",
        "ours": batch_size / median(our_seconds),
        "baseline": batch_size / median(baseline_seconds),
        "speedup": median(baseline_seconds) / median(our_seconds),
        "speedup_range": models.min_and_max(speedups),
        "ours_one_epoch": batch_size / (median_step + median_encode),
        "speedup_one_epoch": median(baseline_seconds) / (median_step + median_encode),
        "peer": peer,
        "batch": batch_size,
        "our_micro_batch": plan.part_size,
        "baseline_micro_batch": baseline_micro_batch,
        "rounds": len(baseline_seconds),
        "tokens_per_sample": sum(lengths) / len(lengths),
        "shared_tokens": prefix_tokens,
        "peak_gflops": peak_flops / 1e9,
        "share_of_peak": flops / median_step / peak_flops,
    }
    if ablations:
        figures["slowdown_without"] = {
            ablation: time / ablations["nothing"] for ablation, time in ablations.items()
        }
    models.print_figures(figures, backbone, as_json)


def default_batch_size(model: str) -> int:
    """Return a batch size that suits the model on this device."""
    if DEVICE.type == "cuda":
        return 32
    return 4 if "qwen" in model.lower() else 16


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--model",
        default=models.SMOLVLM,
        help=f"a Hub id, a folder, or {QWEN_SHAPE} for random weights",
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        help="samples in a step: by default 32 on a GPU, and on a CPU 16, or 4 for Qwen",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=20 if DEVICE.type == "cuda" else 4,
        help="timed steps of each trainer: by default 20 on a GPU, and 4 on a CPU",
    )
    parser.add_argument(
        "--peer",
        choices=["transformers", "trl"],
        default="transformers",
        help="the library whose trainer is the baseline",
    )
    parser.add_argument(
        "--savings", action="store_true", help="also time a step without each optimisation"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object")
    flags = parser.parse_args()
    size = flags.batch_size or default_batch_size(flags.model)
    measure(flags.model, size, flags.rounds, flags.peer, flags.savings, flags.json)
