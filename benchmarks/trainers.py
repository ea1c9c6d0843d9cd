"""The two trainers that train.py compares, each set up so that one step can be timed."""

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
from models import DEVICE, time_call
from peft import get_peft_model
from peft.tuners import lora

from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.lora_model import LoraModel, TrainingSample, lora_config
from showharness.train.step import OptimiserStepper
from showharness.train.step_memory import MemoryPlan, fit_memory_plan
from showharness.vlm.backbone import Backbone, EncodedPrompt
from showharness.vlm.fast import lora as fast_lora
from showharness.vlm.fast.lora import FusedLora
from showharness.vlm.memory import activation_bytes, free_bytes
from showharness.vlm.tokens import PromptTokenizer

RANK = 64
DROPOUT = 0.05
LEARNING_RATE = 1e-4
LORA_BYTES = 3e9
"""The memory that the LoRA weights and the optimisers of both trainers take."""
BASELINE_MEMORY_FACTOR = 1.3
"""How much larger the baseline's activations are than our estimate for ours."""
CAMERA_COUNT = 2
IGNORED_LABEL = -100
"""The label of a token that transformers leaves out of the loss."""


class TrainingBatch:
    """The tokens and pictures of one batch, which both trainers learn."""

    def __init__(self, tokens: PromptTokenizer, steps: Sequence[Any]) -> None:
        self.prompts = [tokens.encode_prompt(observation) for observation, _ in steps]
        self.answers = [tokens.encode_answer(action) for _, action in steps]
        self.pictures = []
        for observation, _ in steps:
            self.pictures += tokens.spec.pictures(observation)

    def baseline_inputs(
        self, backbone: Backbone, start: int, count: int
    ) -> dict[str, torch.Tensor]:
        """Return a micro-batch as transformers takes it, with labels on the answers only."""
        pairs = list(zip(self.prompts, self.answers, strict=True))[start : start + count]
        pictures = self.pictures[CAMERA_COUNT * start : CAMERA_COUNT * (start + count)]
        sequences = [prompt + answer for prompt, answer in pairs]
        inputs = models.stock_inputs(backbone, sequences, pictures)
        labels = torch.full_like(inputs["input_ids"], IGNORED_LABEL)
        for row, (prompt, answer) in zip(labels, pairs, strict=True):
            row[len(prompt) : len(prompt) + len(answer)] = torch.tensor(answer)
        return inputs | {"labels": labels}


class OurTrainer:
    """The two parts of our trainer that take time: encoding pictures, and an optimiser step."""

    def __init__(self, backbone: Backbone, plan: MemoryPlan, cache_folder: Path) -> None:
        model = LoraModel(backbone, lora_config(backbone, RANK, DROPOUT))
        self.stepper = OptimiserStepper(model, Accelerator(), plan)
        self._cache = FeatureCache(backbone, cache_folder)

    def encode(self, batch: TrainingBatch) -> None:
        """Write the features of the batch's pictures to the cache."""
        self._file = self._cache.path(picture.tobytes() for picture in batch.pictures)
        self._cache.write(self._file, batch.pictures)

    def step(
        self, batch: TrainingBatch, change: Callable[[TrainingSample], TrainingSample] | None = None
    ) -> None:
        """Take a step on the batch that was encoded last, with `change` applied to each sample."""
        features = [self._cache.read(self._file, index) for index in range(len(batch.pictures))]
        prompts = map(EncodedPrompt, batch.prompts, torch.stack(features).split(CAMERA_COUNT))
        samples = list(map(TrainingSample, prompts, batch.answers))
        if change:
            samples = [change(sample) for sample in samples]
        self.stepper.compute_gradient(samples)
        self.stepper.update(LEARNING_RATE)

    def time_ablations(self, batch: TrainingBatch) -> dict[str, float]:
        """Return the seconds that a step takes with each optimisation turned off in turn."""
        model = self.stepper.model

        def with_all_logits(sample: TrainingSample) -> TrainingSample:
            """Move most of the prompt into the answer, so that its logits are computed too."""
            ids = sample.prompt.ids
            cut = ids.index(model.backbone.image_token) + 1
            return TrainingSample(
                EncodedPrompt(ids[:cut], sample.prompt.features), ids[cut:] + sample.answer
            )

        def peft_forward(layer: FusedLora, inputs: torch.Tensor) -> Any:
            with torch.autocast(DEVICE.type, torch.bfloat16, inputs.dtype == torch.bfloat16):
                return lora.Linear.forward(layer, inputs)

        def step_with_patch(owner: object, name: str, value: object) -> None:
            with models.patched(owner, name, value):
                self.step(batch)

        def step_with_peft_layers() -> None:
            # `apply_linears` calls each layer by itself, if the layer is not a `FusedLora`.
            with models.patched(fast_lora, "FusedLora", type(None)):
                step_with_patch(FusedLora, "forward", peft_forward)

        ablations = {
            "nothing": lambda: self.step(batch),
            "feature_cache": lambda: (self.encode(batch), self.step(batch)),
            "shared_prefix": lambda: step_with_patch(
                model.backbone.forward, "_shared_prefix_length", lambda _: 1
            ),
            "answer_logits": lambda: self.step(batch, with_all_logits),
            "fused_lora": step_with_peft_layers,
        }
        timings: dict[str, list[float]] = {name: [] for name in ablations}
        for _ in range(3):
            for name, ablation in ablations.items():
                timings[name].append(time_call(ablation))
        return {name: median(times) for name, times in timings.items()}


def plan_memory(backbone: Backbone, batch: TrainingBatch) -> tuple[MemoryPlan, int]:
    """Return our memory plan, and the baseline's largest micro-batch that fits."""
    config, dtype = backbone.model.config, backbone.model.dtype
    batch_size = len(batch.prompts)
    longest = max(map(len, batch.prompts))
    prefix_tokens = batch.prompts[0].index(backbone.image_token)
    available = free_bytes(DEVICE) - LORA_BYTES
    plan = fit_memory_plan(
        config, dtype, available, batch_size, prefix_tokens, longest - prefix_tokens, False
    )
    sample_bytes = BASELINE_MEMORY_FACTOR * activation_bytes(config, dtype, False, longest)
    divisors = [size for size in range(1, batch_size + 1) if batch_size % size == 0]
    return plan, max((size for size in divisors if size * sample_bytes < available), default=1)


def run_baseline(
    backbone: Backbone,
    batches: Sequence[TrainingBatch],
    micro_batch: int,
    peer: str,
    after_step: Callable[[TrainingBatch], None],
) -> list[float]:
    """Train with the library `peer`, and return the seconds of each step.

    Its inputs, pixels included, are prepared beforehand and are not timed.
    """
    batch_size = len(batches[0].prompts)
    step_seconds = []
    inputs = []
    for batch in batches:
        for start in range(0, batch_size, micro_batch):
            inputs.append(batch.baseline_inputs(backbone, start, micro_batch))
    remaining_inputs = iter(inputs)

    class StepTimingCallback(hf.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            self.started = models.read_clock()

        def on_step_end(self, _: Any, __: Any, control: Any, **___: Any) -> None:
            step_seconds.append(models.read_clock() - self.started)
            after_step(batches[len(step_seconds) - 1])
            control.should_training_stop |= len(step_seconds) > 1 and models.is_out_of_time()

    # The dataset only sets the number of steps. The collator gives the real inputs.
    dataset: Any = range(sum(len(batch.prompts) for batch in batches))
    trainer_class, arguments_class = hf.Trainer, hf.TrainingArguments
    peer_arguments = {}
    if peer == "trl":
        import trl
        from datasets import Dataset

        trainer_class, arguments_class = trl.SFTTrainer, trl.SFTConfig
        dataset = Dataset.from_dict({"row": dataset})
        peer_arguments = {"max_length": None, "dataset_kwargs": {"skip_prepare_dataset": True}}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        arguments = arguments_class(
            output_dir=folder,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=batch_size // micro_batch,
            num_train_epochs=1,
            learning_rate=LEARNING_RATE,
            bf16=backbone.model.dtype == torch.bfloat16,
            use_cpu=DEVICE.type == "cpu",
            remove_unused_columns=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **peer_arguments,
        )
        trainer_class(
            get_peft_model(backbone.model, lora_config(backbone, RANK, DROPOUT)),
            arguments,
            data_collator=lambda _: next(remaining_inputs),
            train_dataset=dataset,
            processing_class=backbone.processor,
            callbacks=[StepTimingCallback()],
        ).train()
    return step_seconds
