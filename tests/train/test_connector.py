"""LoRA on the connector, against stock transformers and PEFT."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from showharness.train.connector import DETECTORS
from showharness.train.trainer import train
from showharness.vlm.manifest import WEIGHTS_FILE


def connector_matrices(adapter):
    weights = load_file(adapter / WEIGHTS_FILE)
    return [weights[name] for name in sorted(weights) if "connector" in name or "merger" in name]


@pytest.mark.slow
def test_it_learns_the_same_on_both_paths_and_stays_shared(model, quick, tmp_path, monkeypatch):
    quick = replace(quick, model=model, recipe="paper", connector="on", optimiser="muon")
    quick = replace(quick, learning_rate=1e-2, conventions=False)
    loss = train(quick).training["loss"]
    first, second = connector_matrices(quick.out)

    monkeypatch.setenv("SHOWHARNESS_FAST_PATH", "0")
    assert train(replace(quick, out=tmp_path / "stock")).training["loss"] == pytest.approx(
        loss, abs=1e-3
    )
    _, stock_second = connector_matrices(tmp_path / "stock")
    assert torch.cosine_similarity(second.flatten(), stock_second.flatten(), dim=0) > 0.9

    # The first rows have the weighting 1, so they treat the first patch as they treat the last.
    width = first.shape[1] // 4
    torch.testing.assert_close(first[:DETECTORS, :width], first[:DETECTORS, -width:])
