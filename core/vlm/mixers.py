"""The language models' ways of mixing tokens, on a flat layout, with transformers' own weights."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule

from showharness.vlm.kernels import Rotary, attend
from showharness.vlm.layout import Layout, State

Mixed = tuple[Tensor, list[State]]
Mixer = Callable[[Tensor, Rotary, Layout, Sequence[State]], Mixed]


def attention(
    module: Any, hidden: Tensor, rotary: Rotary, layout: Layout, past: Sequence[State]
) -> Mixed:
    """Llama's, which SmolVLM has."""
    query, key, value = (
        projection(hidden).unflatten(1, (-1, module.head_dim))
        for projection in (module.q_proj, module.k_proj, module.v_proj)
    )
    mixed, states = _attend(layout, (rotary(query), rotary(key), value), past)
    return module.o_proj(mixed), states


def gated_attention(
    module: Any, hidden: Tensor, rotary: Rotary, layout: Layout, past: Sequence[State]
) -> Mixed:
    """One layer in four of Qwen3.5."""
    size = module.head_dim
    query, gate = module.q_proj(hidden).unflatten(1, (-1, 2 * size)).chunk(2, dim=2)
    key, value = (p(hidden).unflatten(1, (-1, size)) for p in (module.k_proj, module.v_proj))
    inputs = rotary(module.q_norm(query)), rotary(module.k_norm(key)), value
    mixed, states = _attend(layout, inputs, past)
    return module.o_proj(mixed * gate.sigmoid().flatten(1)), states


def delta_net(
    module: Any, hidden: Tensor, _: Rotary, layout: Layout, past: Sequence[State]
) -> Mixed:
    """The other three: a short convolution, then a recurrence."""
    rate = functional.softplus(module.in_proj_a(hidden).float() + module.dt_bias)
    decay, strength = -module.A_log.float().exp() * rate, module.in_proj_b(hidden).sigmoid()
    inputs = module.in_proj_qkv(hidden), decay, strength
    mixed, states = layout.mix(partial(_recur, module), inputs, past)
    gated = module.norm(mixed, module.in_proj_z(hidden).view_as(mixed))
    return module.out_proj(gated.flatten(1)), states


def _attend(layout: Layout, inputs: Sequence[Tensor], past: Sequence[State]) -> Mixed:
    """One prompt and its stems, which is every live decision, take a single masked pass."""
    if len(past) != 1 or [branch.parent for branch in layout.branches] != [0, 1]:
        return layout.mix(_causal, inputs, past)
    (query, key, value), stems = (flat[None] for flat in inputs), layout.branches[1].lengths
    mixed, state = _causal(past[0], query, key, value, stems)
    return mixed[0], [tuple(part[:, :, : -sum(stems)] for part in state), ()]


def _causal(
    before: State, query: Tensor, key: Tensor, value: Tensor, stems: tuple[int, ...] = ()
) -> tuple[Tensor, State]:
    """The query heads that share a key head are stacked, so that no key is copied for them."""
    rows, length, groups, _ = key.shape
    key, value = key.transpose(1, 2), value.transpose(1, 2)
    if before:
        key, value = (
            torch.cat([old.expand(rows, -1, -1, -1), new], dim=2)
            for old, new in zip(before, (key, value), strict=True)
        )
    stacked = query.unflatten(2, (groups, -1)).permute(0, 2, 3, 1, 4)
    future = _future if query.is_cpu else _future.__wrapped__  # a graph must own what it reads
    mask = future(stacked.shape[2], length, key.shape[2], stems, query.dtype, query.device)
    mixed = attend(stacked.flatten(2, 3), key, value, mask)
    return mixed.unflatten(2, (-1, length)).permute(0, 3, 1, 2, 4).flatten(2), (key, value)


@lru_cache(32)
def _future(
    heads: int,
    length: int,
    total: int,
    stems: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    """Hides from each of the last `length` tokens those after it, and from a stem the others."""
    everything = torch.full((heads, length, total), -torch.inf, dtype=dtype, device=device)
    mask, first = everything.triu(total - length + 1), -sum(stems)
    for start in accumulate(stems[:-1], initial=first):
        mask[:, start:, first:start] = -torch.inf
    return mask.flatten(0, 1)


def _recur(
    module: Any, before: State, joint: Tensor, decay: Tensor, strength: Tensor
) -> tuple[Tensor, State]:
    """The state is the tokens that the convolution still reaches, and the recurrence's memory."""
    rows, length, width = joint.shape
    reach = module.conv_kernel_size - 1
    recent = before[0] if before else joint.new_zeros(1, reach, width)
    joint = torch.cat([recent.expand(rows, -1, -1), joint], dim=1)
    image = joint[:, None].permute(0, 3, 1, 2)  # channels last, which needs no transposed copy
    smooth = functional.conv2d(image, module.conv1d.weight[:, :, None], groups=width)
    query, key, value = functional.silu(smooth.permute(0, 2, 3, 1)[:, 0]).split(
        [module.key_dim, module.key_dim, module.value_dim], dim=2
    )
    query, key = (x.unflatten(2, (module.num_k_heads, -1)) for x in (query, key))
    if (copies := module.num_v_heads // module.num_k_heads) > 1:
        query, key = (x.repeat_interleave(copies, dim=2) for x in (query, key))
    mixed, memory = torch_chunk_gated_delta_rule(  # flash-linear-attention's, where installed
        query,
        key,
        value.unflatten(2, (module.num_v_heads, -1)),
        g=decay,
        beta=strength,
        initial_state=before[1].expand(rows, -1, -1, -1).contiguous() if before else None,
        output_final_state=rows == 1,
        use_qk_l2norm_in_kernel=True,
        **({"chunk_size": _chunk(length)} if joint.is_cpu else {}),
    )
    return mixed, (joint[:, -reach:], memory)


def _chunk(length: int) -> int:
    """A size of at most 64 that leaves the last chunk next to no padding."""
    return -(-length // -(-length // 64))
