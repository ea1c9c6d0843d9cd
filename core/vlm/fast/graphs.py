"""Replays a function as a CUDA graph.

One decision is thousands of small GPU kernels, and launching them from Python takes longer than
running them. A CUDA graph records the launches once, and then repeats them all with one call. It
always reads and writes the same memory, so it fits only inputs of the shapes that it recorded.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from showharness.errors import one_line
from showharness.progress import print_status

P = ParamSpec("P")
R = TypeVar("R")
MAX_GRAPHS = 64
"""Each graph keeps its own inputs and outputs on the GPU, so their number is limited.

One graph serves one length of prompt, and an episode has a few dozen lengths.
"""


@dataclass(frozen=True)
class _RecordedGraph(Generic[R]):
    """A CUDA graph, with the tensors that each replay reads and overwrites."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: R


class CudaGraphRunner(Generic[P, R]):
    """Wraps a pure function: records it once for each shape of its arguments, then replays it.

    The arguments must be tensors or hashable values, which may be nested in lists and tuples. A
    graph is used only if it gives the same result as the direct call. After a graph has failed
    that check, no more graphs are recorded.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._graphs: dict[Hashable, _RecordedGraph[R]] = {}
        self.failed = False

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        leaves = tree_leaves((args, kwargs))
        # The key also keeps the other arguments alive, because the graph may read tensors in them.
        key = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key in self._graphs:
            recorded = self._graphs[key]
            torch._foreach_copy_(recorded.inputs, _tensors_in(leaves))
            recorded.graph.replay()
            # The caller gets copies, because the next replay overwrites the outputs.
            outputs: R = tree_map_only(Tensor, Tensor.clone, recorded.outputs)
            return outputs
        result = self._function(*args, **kwargs)
        if not self.failed and len(self._graphs) < MAX_GRAPHS:
            try:
                self._graphs[key] = self._record(result, *args, **kwargs)
            except (RuntimeError, AssertionError) as error:
                self.failed = True
                print_status(f"Deciding without CUDA graphs, which is slower: {one_line(error)}.")
        return result

    def _record(self, expected: R, /, *args: P.args, **kwargs: P.kwargs) -> _RecordedGraph[R]:
        """Record a graph, and check that its replay gives `expected`."""
        # The graph gets its own copies of the inputs, which later calls overwrite.
        static_args, static_kwargs = tree_map_only(Tensor, Tensor.clone, (args, kwargs))
        first_graph = next((recorded.graph for recorded in self._graphs.values()), None)
        graph, outputs = capture(
            lambda: self._function(*static_args, **static_kwargs), share_memory_with=first_graph
        )
        graph.replay()
        torch.testing.assert_close(outputs, expected, rtol=0.02, atol=0.02)
        return _RecordedGraph(graph, _tensors_in((static_args, static_kwargs)), outputs)


def capture(
    call: Callable[[], R], share_memory_with: torch.cuda.CUDAGraph | None
) -> tuple[torch.cuda.CUDAGraph, R]:
    """Record a call as a CUDA graph. Return the graph, and the outputs that it writes to.

    Graphs that never run at the same time can share the memory for their intermediate results.
    """
    graph = torch.cuda.CUDAGraph()
    stream = _capture_stream()
    stream.wait_stream(torch.cuda.current_stream())
    # Warm up: libraries such as cuBLAS set a stream up on first use, which must not be recorded.
    with torch.cuda.stream(stream):
        call()
    pool = share_memory_with.pool() if share_memory_with else None
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        return graph, call()


@cache
def _capture_stream() -> torch.cuda.Stream:
    """Return the one stream that records all graphs. Graphs need that to share memory."""
    return torch.cuda.Stream()


def _tensors_in(nested: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, Tensor)]
