"""Fills the feature caches of several machines, and encodes each picture on only one of them.

A *block* is the pictures whose features share one file of the cache. On each machine, one process
is in charge of each block. If some machine has the block's file, the others get a copy of it. If
none has, one process encodes the block first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.inputs.image_block import ImageBlock
from showharness.train.processes import Processes

BLOCKS_PER_ROUND = 16
"""The number of blocks that a process encodes, at most, before the machines exchange files."""


def fill_caches_together(
    processes: Processes,
    cache: FeatureCache,
    blocks: Iterator[ImageBlock],
    encode: Callable[[Iterable[ImageBlock]], None],
) -> None:
    """Put every block in every machine's cache.

    Args:
        processes: The run's processes, which must all give the same blocks in the same order.
        cache: This machine's cache, which other machines may share.
        blocks: The blocks that training needs.
        encode: Encodes blocks, and writes them to `cache`.
    """

    def claim(block: ImageBlock) -> bool:
        return cache.claim(block.path, len(block.files))

    while round_blocks := list(islice(blocks, BLOCKS_PER_ROUND * processes.count)):
        in_charge = round_blocks[processes.local_index :: processes.local_count]
        own = {block.path.name: block for block in in_charge}
        is_cached = {name: claim(block) for name, block in own.items()}
        senders = _choose_senders(processes.gather(is_cached))
        missing = [name for name in own if not is_cached[name]]
        encode(own[name] for name in missing if senders[name] == processes.index)
        processes.wait()
        # Look again, because the machines may share one cache folder.
        missing = [name for name in missing if not claim(own[name])]
        _copy_files(processes, cache, senders, missing)


def _choose_senders(is_cached_by_process: Sequence[dict[str, bool]]) -> dict[str, int]:
    """Return, for each file's name, the process that has the file or else must encode it."""
    senders = {}
    candidates = defaultdict(list)
    for process, is_cached in enumerate(is_cached_by_process):
        for name in is_cached:
            candidates[name].append(process)
            if is_cached[name]:
                senders[name] = process
    work = Counter[int]()
    for name in candidates:
        if name not in senders:
            senders[name] = min(candidates[name], key=lambda process: work[process])
            work[senders[name]] += 1
    return senders


def _copy_files(
    processes: Processes, cache: FeatureCache, senders: dict[str, int], missing: list[str]
) -> None:
    """Send each file that some process lacks, and write those that this process lacks."""
    for name in sorted({name for names in processes.gather(missing) for name in names}):
        path = cache.folder / name
        content = path.read_bytes() if senders[name] == processes.index else b""
        content = processes.broadcast(content, senders[name])
        if name in missing:
            cache.store(path, content)
