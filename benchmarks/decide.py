"""Milliseconds from an observation to a unit: ours against `generate` on the merged model."""

import argparse
from collections.abc import Callable, Sequence
from itertools import takewhile
from statistics import median
from typing import Any

import models
import torch
from models import DEVICE, SHAPE, seconds

from showharness import Action, Observation
from showharness.deploy.policies import adapter
from showharness.vlm.backbone import Backbone
from showharness.vlm.tokens import PromptTokenizer

Step = tuple[Observation, Action]


@torch.inference_mode()
def generate(backbone: Backbone, tokens: PromptTokenizer, step: Step, length: int = 0) -> None:
    """It writes what a tuned model would: as many tokens as the unit's name, and the end."""
    seen, length = step[0], length or len(tokens.encode_answer(step[1]))
    inputs = models.stock_inputs(backbone, [tokens.encode_prompt(seen)], tokens.spec.pictures(seen))
    inputs = {name: tensor.to(DEVICE) for name, tensor in inputs.items()}
    backbone.model.generate(**inputs, do_sample=False, min_new_tokens=length, max_new_tokens=length)


def without(backbone: Backbone, tokens: PromptTokenizer, policy: Any, steps: Sequence[Step]) -> Any:
    """How many times longer a decision takes with one saving left out."""

    @torch.no_grad()
    def stock_tower(pictures: Any) -> torch.Tensor:
        inputs = {k: v.to(DEVICE) for k, v in backbone.pixel_inputs(pictures).items()}
        features = backbone.model.model.get_image_features(**inputs, return_dict=True).pooler_output
        return torch.cat(tuple(features)).reshape(len(pictures), -1, features[0].shape[-1])

    def with_swap(owner: object, name: str, value: object) -> Callable[[Step], float]:
        def timed(step: Step) -> float:
            with models.swapped(owner, name, value):
                return seconds(policy.decide, step[:1])

        return timed

    def writing(step: Step) -> float:
        more = seconds(generate, backbone, tokens, step) - seconds(
            generate, backbone, tokens, step, 1
        )
        return seconds(policy.decide, step[:1]) + more

    def launching(step: Step) -> float:
        with models.swapped(policy.encode, "graphs", None), models.swapped(forward, "graphs", None):
            return seconds(policy.decide, step[:1])

    forward = policy.choose.forward
    ways = {
        "nothing": lambda step: seconds(policy.decide, step[:1]),
        "kept_prefix": with_swap(forward, "_cached_prefix", forward._prefill_prefix),
        "one_pass_scoring": writing,
        "own_vision_tower": with_swap(policy, "encode", stock_tower),
    }
    if DEVICE.type == "cuda":
        ways["cuda_graphs"] = launching
    else:
        with models.swapped(adapter, "freeze_linears", lambda _: None):
            unpacked = adapter.AdapterPolicy(models.twin(backbone), tokens.spec, 1)
        ways["packed_language_weights"] = lambda step: seconds(unpacked.decide, step[:1])
    rounds = [[way(step) for way in ways.values()] for step in steps][1:]
    times = [median(column) for column in zip(*rounds, strict=True)]
    return {name: time / times[0] for name, time in zip(ways, times, strict=True)}


def measure(name: str, rounds: int, savings: bool, as_json: bool) -> None:
    """Merged weights cost what the base model's do, so both sides run those."""
    backbone, tokens = models.open_model(name)
    policy, steps = (
        adapter.AdapterPolicy(models.twin(backbone), tokens.spec, 1),
        list(models.steps(rounds)),
    )
    warming = []
    for step in steps if DEVICE.type == "cuda" else steps[:2]:  # a GPU records a graph a length
        warming.append(seconds(policy.decide, step[:1]))
        generate(backbone, tokens, step)
    pairs: list[tuple[float, float]] = []
    for step in takewhile(lambda _: not (pairs and models.out_of_time()), steps):
        pairs.append((seconds(policy.decide, step[:1]), seconds(generate, backbone, tokens, step)))
    ours, theirs = map(median, zip(*pairs, strict=True))
    prompts = [tokens.encode_prompt(seen) for seen, _ in steps]
    length, shared = median(map(len, prompts)), prompts[0].index(backbone.image_token)
    language = models.linear_weights(backbone.language_model)
    vision = sum(models.linear_weights(m) for m in backbone.model.modules() if _is_vision_block(m))
    patches = 2 * (models.SIZE // backbone.model.config.vision_config.patch_size) ** 2
    flops = 2 * (language * (length - shared) + vision * patches)
    figures = {
        "model": name,
        "unit": "ms",
        "ours": 1000 * ours,
        "baseline": 1000 * theirs,
        "speedup": theirs / ours,
        "speedup_range": models.spread([slow / fast for fast, slow in pairs]),
        "ours_first": 1000 * warming[0],
        "ours_on_a_new_length": 1000 * max(warming[1:]),
        "batch": 1,
        "rounds": len(pairs),
        "prompt_tokens": length,
        "shared_tokens": shared,
        "generated_tokens": median(len(tokens.encode_answer(action)) for _, action in steps),
        "peak_gflops": (peak := models.peak_flops(backbone.model.dtype)) / 1e9,
        "share_of_peak": flops / ours / peak,
    }
    if savings:
        few = steps if DEVICE.type == "cuda" else steps[:6]
        figures["slowdown_without"] = without(backbone, tokens, policy, few)
    models.show(figures, backbone, as_json)


def _is_vision_block(module: torch.nn.Module) -> bool:
    return type(module).__name__ in ("Idefics3EncoderLayer", "Qwen3_5VisionBlock")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=models.SMOLVLM, help=f"a name, or {SHAPE}")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--savings", action="store_true", help="also leave each saving out")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    measure(flags.model, flags.rounds, flags.savings, flags.json)
