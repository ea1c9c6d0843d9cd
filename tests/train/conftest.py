"""Fixtures for the tests of training."""

import pytest

from showharness.train.settings import TrainSettings


@pytest.fixture
def quick(lift_data, qwen, tmp_path):
    """Settings that train the tiny Qwen for three steps on `lift_data`."""
    return TrainSettings(
        lift_data, tmp_path / "a", qwen, max_steps=3, batch_size=6, picture_size=64, dropout=0
    )
