import pytest

from showharness.train.settings import TrainSettings


@pytest.fixture
def quick(lift_data, qwen, tmp_path):
    return TrainSettings(
        lift_data, tmp_path / "a", qwen, max_steps=3, batch_size=6, picture_size=64, dropout=0
    )
