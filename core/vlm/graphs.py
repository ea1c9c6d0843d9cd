"""CUDA graphs: a decision is thousands of small kernels, and launching them takes the time."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only

from showharness.errors import reason
from showharness.progress import say

P = ParamSpec("P")
R = TypeVar("R")
MAX_GRAPHS = 64
"""A graph fits one length of prompt, and an episode has a few dozen. Each keeps its own state."""
_stream = cache(torch.cuda.Stream)
"""Graphs share their scratch memory only if one stream records them."""


class Replayed(Generic[P, R]):
    """A pure function, recorded once for each shape of its arguments and then replayed.

    Its arguments are tensors or hashable. A graph is used only if it reproduces the plain call.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._graphs: dict[Hashable, tuple[Any, list[Tensor], R]] = {}
        """Each key keeps the other arguments alive, and so any tensors that they hold."""
        self.failed = False

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        leaves = tree_flatten((arguments, named))[0]
        key = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key in self._graphs:
            graph, inputs, outputs = self._graphs[key]
            torch._foreach_copy_(inputs, [leaf for leaf in leaves if isinstance(leaf, Tensor)])
            graph.replay()
            return tree_map_only(Tensor, Tensor.clone, outputs)  # type: ignore[no-any-return]
        plain = self._function(*arguments, **named)
        if not self.failed and len(self._graphs) < MAX_GRAPHS:
            try:
                self._graphs[key] = self._record(plain, *arguments, **named)
            except (RuntimeError, AssertionError) as error:
                self.failed = True
                say(f"Deciding without CUDA graphs, which is slower: {reason(error)}.")
        return plain

    def _record(
        self, plain: R, /, *arguments: P.args, **named: P.kwargs
    ) -> tuple[Any, list[Tensor], R]:
        own = tree_map_only(Tensor, Tensor.clone, (arguments, named))
        first = next((graph for graph, _, _ in self._graphs.values()), None)
        graph, outputs = capture(lambda: self._function(*own[0], **own[1]), beside=first)
        graph.replay()
        torch.testing.assert_close(outputs, plain, rtol=0.02, atol=0.02)
        return graph, [leaf for leaf in tree_flatten(own)[0] if isinstance(leaf, Tensor)], outputs


def capture(call: Callable[[], R], beside: Any) -> tuple[Any, R]:
    """Record a call, in the same scratch memory as the graph `beside`."""
    graph, stream = torch.cuda.CUDAGraph(), _stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # libraries set a stream up on its first use
        call()
    with torch.cuda.graph(graph, beside and beside.pool(), stream, "thread_local"):
        return graph, call()
