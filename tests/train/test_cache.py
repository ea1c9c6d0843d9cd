"""The feature cache, and what is drawn from it."""

import errno
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from showharness import ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.train.inputs.cache_space import CacheSpace
from showharness.train.inputs.feature_cache import FeatureCache
from showharness.train.inputs.samples import SampleStore
from showharness.train.trainer import train
from showharness.vlm.loading import load_backbone
from showharness.vlm.manifest import WEIGHTS_FILE
from showharness.vlm.prompt_styles import chat_prompt_spec
from showharness.vlm.tokens import PromptTokenizer

CPU = torch.device("cpu")


def test_a_file_is_named_by_pictures_size_and_vision_weights(qwen, tmp_path):
    backbone, larger = (load_backbone(qwen, CPU, size) for size in (64, 128))

    def name(*sources, model=backbone):
        return FeatureCache(model, tmp_path).path(sources)

    first = name(b"ab", b"c")
    assert name(b"ab", b"c") == first
    assert first not in (name(b"a", b"bc"), name(b"ab", b"d"), name(b"ab", b"c", model=larger))
    next(backbone.model.model.visual.parameters()).view(-1)[-1] += 1
    assert name(b"ab", b"c") != first


@pytest.mark.slow
def test_a_missing_or_short_file_is_rebuilt(quick, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOWHARNESS_CACHE", str(tmp_path / "cache"))
    train(quick := replace(quick, overwrite=True))
    files = sorted((tmp_path / "cache" / "features").iterdir())
    good, adapter = [file.read_bytes() for file in files], (quick.out / WEIGHTS_FILE).read_bytes()
    files[0].write_bytes(good[0][:-8])
    files[1].unlink()
    files[2].write_bytes(b"")
    write, written = FeatureCache.write, []
    monkeypatch.setattr(FeatureCache, "write", lambda *a: (written.append(a[1]), write(*a)))
    train(quick)
    assert sorted(written) == files[:3]
    assert [file.read_bytes() for file in files] == good
    assert (quick.out / WEIGHTS_FILE).read_bytes() == adapter


@pytest.mark.parametrize("damage", ["a flipped bit", "another file's content"])
def test_damage_is_found_when_a_picture_is_used_and_not_at_the_start(qwen, tmp_path, damage):
    cache = FeatureCache(load_backbone(qwen, CPU, 64), tmp_path)
    pictures = list(np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8))
    file, other = cache.path([b"a"]), cache.path([b"b"])
    cache.write(file, pictures)
    cache.write(other, pictures[::-1])
    content = bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content if damage == "a flipped bit" else other.read_bytes())
    assert cache.claim(file, 2)
    with pytest.raises(ShowHarnessError, match=r"damaged, and have been deleted\. Add --resume"):
        cache.read(file, 1)
    assert not cache.claim(file, 2)


def test_a_full_cache_loses_its_oldest_files_but_none_that_a_run_needs(tmp_path, monkeypatch):
    def add(space, name, hours_ago=0):
        space.make_room(1000)
        (tmp_path / name).write_bytes(bytes(1000))
        os.utime(tmp_path / name, (time.time() - 3600 * hours_ago,) * 2)

    def names():
        return "".join(sorted(file.name for file in tmp_path.glob("?")))

    monkeypatch.setenv("SHOWHARNESS_CACHE_GB", str(4500 / 1e9))
    first, second = CacheSpace(tmp_path), CacheSpace(tmp_path)
    for name, hours_ago in zip("abcd", (4, 3, 2, 1), strict=True):
        add(first, name, hours_ago)
    (tmp_path / "killed.lock").touch()
    os.utime(tmp_path / "killed.lock", (0, 0))
    with first.reserve(1000):
        first.mark_used(tmp_path / "a")
        with second.reserve(4000):
            add(second, "e")
            assert names() == "acde"
            for name in "fgh":
                add(second, name)
        assert names() == "aefgh"
    add(CacheSpace(tmp_path), "i")
    assert len(names()) == 4
    assert not list(tmp_path.glob("*.lock"))


def test_a_full_quota_frees_old_files_but_no_claimed_one(qwen, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    def sync(_):
        if old.exists():
            raise OSError(errno.EDQUOT, "Disk quota exceeded")

    cache = FeatureCache(load_backbone(qwen, CPU, 64), tmp_path)
    old, colleagues, new = (cache.path([name]) for name in (b"a", b"b", b"c"))
    for file in (old, colleagues):
        cache.store(file, b"features")
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(os, "fsync", sync)
    cache.claim(colleagues, 1)
    cache.store(new, b"features")
    assert set(tmp_path.iterdir()) == {colleagues, new}


@pytest.mark.parametrize(
    ("limit", "message"),
    [("", "374 GB, but the cache's limit is 50 GB"), ("1 TB", "must be a number of gigabytes")],
)
def test_a_run_past_the_caches_limit_is_refused(tmp_path, monkeypatch, limit, message):
    monkeypatch.setenv("SHOWHARNESS_CACHE_GB", limit)
    with pytest.raises(ShowHarnessError, match=message), CacheSpace(tmp_path).reserve(374 * 10**9):
        pass


@pytest.mark.slow
def test_a_run_that_cannot_fit_on_the_disk_is_refused_before_encoding(quick, tmp_path, monkeypatch):
    def size():
        return sum(file.stat().st_size for file in (tmp_path / "features").iterdir())

    monkeypatch.setenv("SHOWHARNESS_CACHE", str(tmp_path))
    train(quick := replace(quick, overwrite=True, mirror="on"))
    used, full_disk = size(), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full_disk._replace(free=used // 10))
    train(quick)  # the cache has these pictures already
    with pytest.raises(ShowHarnessError, match=r"need about .* SHOWHARNESS_CACHE .* --augment 0"):
        train(replace(quick, augment=1))
    assert size() == used


def test_augmentation_and_camera_dropout_draw_from_the_cache(qwen, lift_data, tmp_path):
    backbone, episode = load_backbone(qwen, CPU, 64), read_episodes(lift_data)[0]
    spec, steps = chat_prompt_spec(backbone, episode.header.setup, 5, True), episode.steps()
    cache = FeatureCache(backbone, tmp_path)
    samples = SampleStore(
        PromptTokenizer(backbone.processor.tokenizer, spec), cache, 2, camera_dropout=0.3
    )
    for block in (samples.black_block, *samples.add(steps)):
        cache.write(block.path, block.decode(64))
    *recorded, black = backbone.encode(
        [*spec.pictures(steps[3].observation), np.zeros((64, 64, 3), np.uint8)]
    )
    torch.testing.assert_close(list(samples.read(3).prompt.features), recorded)
    drawn = [samples.read(3, np.random.default_rng(i)).prompt.features for i in range(400)]
    dark = np.array([[torch.allclose(f, black, atol=1e-5) for f in pair] for pair in drawn])
    assert dark.mean(axis=0) == pytest.approx([0.15, 0.15], abs=0.05)
    assert not dark.all(axis=1).any()
    assert len({pair[0].numpy().tobytes() for pair in drawn}) == 4  # as recorded, varied, black
    samples.close()


def test_a_run_begins_without_augmented_pictures(quick, monkeypatch):
    read, is_varied = SampleStore.read, []

    def watched(store, index, rng=None, augment=True):
        sample = read(store, index, rng, augment)
        if rng:
            is_varied.append(
                not torch.equal(sample.prompt.features, read(store, index).prompt.features)
            )
        return sample

    monkeypatch.setattr(SampleStore, "read", watched)
    train(replace(quick, max_steps=5, augment=1))
    assert np.reshape(is_varied, (5, -1)).any(axis=1).tolist() == [False, False, True, True, True]
