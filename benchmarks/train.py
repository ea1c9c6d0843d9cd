"""Training samples a second: ours against transformers' Trainer with PEFT, a step each in turn.

The first round warms up, and is not counted.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import models
import torch
import transformers as hf
from accelerate import Accelerator
from models import DEVICE, SHAPE, SIZE, seconds
from peft import get_peft_model
from peft.tuners import lora

from showharness.train.budget import Budget, fit_budget
from showharness.train.feature_cache import FeatureCache, read_features
from showharness.train.fused import FusedLora
from showharness.train.learner import Learner, Sample, lora_config
from showharness.train.stepper import Stepper
from showharness.vlm.backbone import Backbone
from showharness.vlm.forward import Prompt
from showharness.vlm.memory import activation_bytes, free_bytes
from showharness.vlm.tokens import Tokens

RANK, DROPOUT, LEARNING_RATE, EPOCHS = 64, 0.05, 1e-4, 40
OPTIMISERS, STOCK_MEMORY = 3e9, 1.3
"""Bytes that the two sides' LoRAs take, and the stock activations against our estimate."""


class Batch:
    def __init__(self, tokens: Tokens, steps: Sequence[Any]) -> None:
        self.prompts = [tokens.prompt(seen) for seen, _ in steps]
        self.answers = [tokens.answer(action) for _, action in steps]
        self.pictures = [picture for seen, _ in steps for picture in tokens.spec.pictures(seen)]

    def stock(self, backbone: Backbone, start: int, count: int) -> dict[str, torch.Tensor]:
        pairs = list(zip(self.prompts, self.answers, strict=True))[start : start + count]
        pictures = self.pictures[2 * start : 2 * (start + count)]
        inputs = models.stock_inputs(backbone, [p + a for p, a in pairs], pictures)
        labels = torch.full_like(inputs["input_ids"], -100)
        for row, (prompt, answer) in zip(labels, pairs, strict=True):
            row[len(prompt) : len(prompt) + len(answer)] = torch.tensor(answer)
        return inputs | {"labels": labels}


class Ours:
    def __init__(self, backbone: Backbone, budget: Budget, folder: Path) -> None:
        learner = Learner(backbone, lora_config(backbone, RANK, DROPOUT))
        self.stepper = Stepper(learner, Accelerator(), budget)
        self._cache = FeatureCache(backbone, SIZE, folder)

    def encode(self, batch: Batch) -> None:
        self._file = self._cache.path(picture.tobytes() for picture in batch.pictures)
        self._cache.write(self._file, batch.pictures)

    def step(self, batch: Batch, change: Callable[[Sample], Sample] = lambda same: same) -> None:
        features = [read_features(self._file, i) for i in range(len(batch.pictures))]
        prompts = map(Prompt, batch.prompts, torch.stack(features).split(2))
        self.stepper.differentiate([*map(change, map(Sample, prompts, batch.answers))])
        self.stepper.update(LEARNING_RATE)

    def without(self, batch: Batch) -> dict[str, float]:
        """The seconds that a step takes with one saving left out."""
        learner = self.stepper.learner

        def every_logit(sample: Sample) -> Sample:
            ids = sample.prompt.ids
            cut = ids.index(learner.backbone.image_token) + 1
            return Sample(Prompt(ids[:cut], sample.prompt.features), ids[cut:] + sample.answer)

        def peft_layer(layer: FusedLora, inputs: torch.Tensor) -> Any:
            with torch.autocast(DEVICE.type, torch.bfloat16, inputs.dtype == torch.bfloat16):
                return lora.Linear.forward(layer, inputs)

        def swapping(owner: object, name: str, value: object) -> None:
            with models.swapped(owner, name, value):
                self.step(batch)

        ways = {
            "nothing": lambda: self.step(batch),
            "feature_cache": lambda: (self.encode(batch), self.step(batch)),
            "shared_prefix": lambda: swapping(learner.fast, "_shared", lambda _: 1),
            "answer_logits": lambda: self.step(batch, every_logit),
            "fused_lora": lambda: swapping(FusedLora, "forward", peft_layer),
        }
        rounds = [[seconds(way) for way in ways.values()] for _ in range(3)]
        return dict(zip(ways, map(median, zip(*rounds, strict=True)), strict=True))


def budgets(backbone: Backbone, batch: Batch) -> tuple[Budget, int]:
    """Ours, and the baseline's micro-batch. It accumulates only where it would not fit."""
    model, size, length = backbone.model, len(batch.prompts), max(map(len, batch.prompts))
    shared, free = batch.prompts[0].index(backbone.image_token), free_bytes(DEVICE) - OPTIMISERS
    sample = STOCK_MEMORY * length * activation_bytes(model.config, model.dtype, recompute=False)
    theirs = max(n for n in range(1, size + 1) if size % n == 0 and (n == 1 or n * sample < free))
    return fit_budget(model.config, model.dtype, free, size, shared, length - shared, False), theirs


def run_baseline(
    backbone: Backbone,
    batches: Sequence[Batch],
    part: int,
    peer: str,
    between: Callable[[Batch], None],
) -> list[float]:
    """The seconds of each step. Its batches are ready beforehand, pixels and all."""
    size, taken = len(batches[0].prompts), []
    ready = iter([b.stock(backbone, i, part) for b in batches for i in range(0, size, part)])

    class Clock(hf.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            self.started = models.now()

        def on_step_end(self, _: Any, __: Any, control: Any, **___: Any) -> None:
            taken.append(models.now() - self.started)
            between(batches[len(taken) - 1])
            control.should_training_stop |= len(taken) > 1 and models.out_of_time()

    trainer, arguments, more = hf.Trainer, hf.TrainingArguments, {}
    dataset: Any = range(sum(len(batch.prompts) for batch in batches))
    if peer == "trl":
        import trl
        from datasets import Dataset

        trainer, arguments = trl.SFTTrainer, trl.SFTConfig
        dataset, more = Dataset.from_dict({"row": dataset}), {"max_length": None}
        more |= {"dataset_kwargs": {"skip_prepare_dataset": True}}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        settings = arguments(
            output_dir=folder,
            per_device_train_batch_size=part,
            gradient_accumulation_steps=size // part,
            num_train_epochs=1,
            learning_rate=LEARNING_RATE,
            bf16=backbone.model.dtype == torch.bfloat16,
            use_cpu=DEVICE.type == "cpu",
            remove_unused_columns=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **more,
        )
        trainer(
            get_peft_model(backbone.model, lora_config(backbone, RANK, DROPOUT)),
            settings,
            data_collator=lambda _: next(ready),
            train_dataset=dataset,
            processing_class=backbone.processor,
            callbacks=[Clock()],
        ).train()
    return taken


def measure(name: str, size: int, rounds: int, peer: str, savings: bool, as_json: bool) -> None:
    backbone, tokens = models.open_model(name)
    steps = list(models.steps(size * (rounds + 1)))
    batches = [Batch(tokens, steps[i : i + size]) for i in range(0, len(steps), size)]
    frozen, encoding, stepping = models.linear_weights(backbone.language_model), [], []
    budget, part = budgets(backbone, batches[0])
    with tempfile.TemporaryDirectory() as folder:
        ours: list[Ours] = []  # made late, as the Trainer must be the first to set accelerate up

        def our_turn(batch: Batch) -> None:
            ours[:] = ours or [Ours(backbone, budget, Path(folder))]
            encoding.append(seconds(ours[0].encode, batch))
            stepping.append(seconds(ours[0].step, batch))

        _, *theirs = run_baseline(models.twin(backbone), batches, part, peer, our_turn)
        without = ours[0].without(batches[-1]) if savings else {}
    encoded, stepped = median(encoding[1:]), median(stepping[1:])
    mine = [step + encoded / EPOCHS for step in stepping[1:]]
    rows = [len(p + a) for b in batches for p, a in zip(b.prompts, b.answers, strict=True)]
    shared = batches[0].prompts[0].index(backbone.image_token)
    computed = shared * -(-size // budget.part_size) + (sum(rows) - (shared + 1) * len(rows)) / len(
        batches
    )
    flops = computed * (4 * frozen + 6 * ours[0].stepper.learner.size)
    figures = {
        "model": name,
        "unit": "samples a second",
        "ours": size / median(mine),
        "baseline": size / median(theirs),
        "speedup": median(theirs) / median(mine),
        "speedup_range": models.spread([t / m for t, m in zip(theirs, mine, strict=True)]),
        "ours_one_epoch": size / (stepped + encoded),
        "speedup_one_epoch": median(theirs) / (stepped + encoded),
        "peer": peer,
        "batch": size,
        "our_micro_batch": budget.part_size,
        "baseline_micro_batch": part,
        "rounds": len(theirs),
        "tokens_per_sample": sum(rows) / len(rows),
        "shared_tokens": shared,
        "peak_gflops": (peak := models.peak_flops(backbone.model.dtype)) / 1e9,
        "share_of_peak": flops / stepped / peak,
    }
    if without:
        figures["slowdown_without"] = {k: t / without["nothing"] for k, t in without.items()}
    models.show(figures, backbone, as_json)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=models.SMOLVLM, help=f"a name, or {SHAPE}")
    parser.add_argument("--batch-size", type=int, help="32 on a GPU; on a CPU 16, or 4 for Qwen")
    parser.add_argument("--rounds", type=int, default=20 if DEVICE.type == "cuda" else 4)
    parser.add_argument("--peer", choices=["transformers", "trl"], default="transformers")
    parser.add_argument("--savings", action="store_true", help="also leave each saving out")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    usual = 32 if DEVICE.type == "cuda" else 4 if "qwen" in flags.model.lower() else 16
    size = flags.batch_size or usual
    measure(flags.model, size, flags.rounds, flags.peer, flags.savings, flags.json)
