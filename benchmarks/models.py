"""What `train.py` and `decide.py` share: a model, the paper's shape of sample, and a clock."""

import copy
import json
import platform
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers.initialization import no_init_weights

from showharness import Action, ArmState, Move, Observation, Setup, Unit
from showharness.types import Picture
from showharness.units import TRANSLATIONS
from showharness.vlm.backbone import Backbone, QwenBackbone
from showharness.vlm.loading import default_device, default_dtype, load_backbone
from showharness.vlm.tokens import PromptTokenizer, TokenIds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tiny_models

SHAPE, SMOLVLM = "qwen3.5-2b-shape", tiny_models.SMOLVLM
SETUP, SIZE = Setup(1, ("scene", "wrist")), 256
DEVICE, STARTED, ROUNDS_END_S = default_device(), time.monotonic(), 300


def open_model(name: str) -> tuple[Backbone, PromptTokenizer]:
    hf.logging.set_verbosity_error()
    torch.manual_seed(0)
    backbone = _shape() if name == SHAPE else load_backbone(name, DEVICE, SIZE)
    spec = backbone.prompt_spec(SETUP, SIZE, history=5, conventions=True)
    return backbone, PromptTokenizer(backbone.processor.tokenizer, spec)


def _shape() -> Backbone:
    """Qwen3.5-2B's architecture, with random weights and SmolVLM's tokenizer for the lengths."""
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOLVLM)
    tokenizer.add_special_tokens({"additional_special_tokens": tiny_models.QWEN_MARKUP})
    processor = tiny_models.qwen_processor(tokenizer)
    config = hf.Qwen3_5Config.from_dict(tiny_models.qwen_config(processor))
    with no_init_weights(), DEVICE:  # drawing two billion numbers takes a CPU a minute
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=default_dtype(DEVICE))
        noise = 0.02 * torch.randn(2**22 + 1, dtype=model.dtype)
    model.tie_weights()
    for name, weight in model.requires_grad_(False).named_parameters():
        if weight.ndim > 1 or name.endswith(".bias"):
            for part in weight.view(-1).split(len(noise)):
                part.copy_(noise[: len(part)])
        elif ".visual." in name:  # its layer norms
            weight.fill_(1)
    return QwenBackbone(model.eval(), processor)


def twin(backbone: Backbone) -> Backbone:
    """Other modules around the same weights."""
    same = {id(weight): weight for weight in backbone.model.parameters()}
    return type(backbone)(copy.deepcopy(backbone.model, same), backbone.processor)


def steps(count: int) -> Iterator[tuple[Observation, Action]]:
    """As in an episode of 45 steps, nearly all have five moves behind them."""
    dice, units = np.random.default_rng(0), (*TRANSLATIONS, Unit.GRASP, Unit.RELEASE)
    for _ in range(count):
        *past, action = [(units[i],) for i in dice.integers(len(units), size=dice.integers(1, 46))]
        images = {
            c: dice.integers(256, size=(SIZE, SIZE, 3), dtype=np.uint8) for c in SETUP.cameras
        }
        arm = ArmState((0, 0, dice.uniform(0, 0.3), 0, 0, 0, 1), (), 0.08, False)
        moves = tuple(Move(executed, 0.02, 0.26, "ok") for executed in past)
        yield Observation("Put the red cube in the blue bowl.", "", images, (arm,), moves), action


def stock_inputs(
    backbone: Backbone, rows: Sequence[TokenIds], pictures: Sequence[Picture]
) -> dict[str, Tensor]:
    """Our token ids and pixels, as the stock model takes them."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    real = pad_sequence([torch.ones(len(row), dtype=torch.long) for row in rows], batch_first=True)
    inputs = {"input_ids": ids, "attention_mask": real, **backbone.pixel_inputs(pictures)}
    if isinstance(backbone, QwenBackbone):
        return inputs | {"mm_token_type_ids": (ids == backbone.image_token).long()}
    return inputs | {"pixel_values": inputs["pixel_values"][0].unflatten(0, (len(rows), -1))}


def linear_weights(module: nn.Module) -> int:
    return sum(m.weight.numel() for m in module.modules() if type(m) is nn.Linear)


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def out_of_time() -> bool:
    """A slow machine makes do with fewer rounds."""
    return time.monotonic() - STARTED > ROUNDS_END_S


def seconds(call: Callable[..., object], *arguments: object) -> float:
    started = now()
    call(*arguments)
    return now() - started


def peak_flops(dtype: torch.dtype) -> float:
    """The best of several large matrix products."""
    side = 8192 if DEVICE.type == "cuda" else 2048
    square = torch.randn(side, side, dtype=dtype, device=DEVICE)
    products = [nn.functional.linear]
    if DEVICE.type == "cpu":
        from showharness.vlm.fast.kernels import FrozenLinear

        packed = FrozenLinear(square)
        products.append(lambda inputs, _: packed(inputs))
    return 2 * side**3 / min(seconds(p, square, square) for p in products for _ in range(10))


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


def spread(values: Sequence[float]) -> list[float]:
    return [min(values), max(values)]


def show(figures: dict[str, Any], backbone: Backbone, as_json: bool) -> None:
    machine = torch.cuda.get_device_name() if DEVICE.type == "cuda" else platform.machine()
    figures |= {
        "device": machine,
        "threads": torch.get_num_threads(),
        "dtype": str(backbone.model.dtype).removeprefix("torch."),
        "torch": torch.__version__,
        "transformers": hf.__version__,
    }
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(json.dumps(rounded) if as_json else "\n".join(f"{k}: {v}" for k, v in rounded.items()))
