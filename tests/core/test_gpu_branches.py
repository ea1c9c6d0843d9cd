"""The code that only a GPU runs, tested without one.

With `is_cpu` false, a CPU takes the GPU's branches with real numbers. With the weights on torch's
`meta` device, which has shapes but no numbers, a tensor that was left on the CPU shows.
"""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from model_pair import ModelPair
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from showharness.deploy.policies.adapter import AdapterPolicy
from showharness.train.auxiliary_loss import ARM_LENGTH, CODE_LENGTH
from showharness.train.lora_model import LoraModel, lora_config
from showharness.train.step import OptimiserStepper
from showharness.train.step_memory import MemoryPlan
from showharness.vlm.fast.backbone import SmolVLMBackbone
from showharness.vlm.loading import load_backbone

pytestmark = pytest.mark.slow

aten = torch.ops.aten
META = torch.device("meta")
ONE_PROCESS = SimpleNamespace(num_processes=1, reduce=lambda tensor, _: tensor)
"""Stands in for accelerate, which has no `meta` device."""


class OperationLog(TorchDispatchMode):
    """Records the name of each operation that runs."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        self.names.add(str(operation))
        return operation(*arguments, **named or {})


class OneDeviceMode(TorchDispatchMode):
    """Refuses each mix of `meta` and CPU tensors that CUDA would refuse.

    A `meta` tensor that is read back to the CPU gives ones.
    """

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named = named or {}
        tensors = [leaf for leaf in tree_leaves((arguments, named)) if torch.is_tensor(leaf)]
        if not any(tensor.is_meta for tensor in tensors):
            return operation(*arguments, **named)
        if operation is aten._local_scalar_dense.default:
            return 1
        if operation is aten._to_copy.default and named.get("device", META) != META:
            return torch.ones(tensors[0].shape, dtype=named.get("dtype", tensors[0].dtype))
        if operation.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
            tensors = [tensors[0], *arguments[2:3]]  # the indices may stay on the CPU
        if operation is not aten.copy_.default:
            is_on_cpu = [not tensor.is_meta and tensor.ndim > 0 for tensor in tensors]
            assert not any(is_on_cpu), f"{operation} mixes devices"
        return operation(*arguments, **named)


def test_the_gpus_branches_give_the_stock_loss_gradients_and_scores(
    model, handover_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    models = ModelPair(model, handover_data, size=64)
    models.observations, models.actions = models.observations[:2], models.actions[:2]
    models.assert_training_matches(tmp_path)
    models.assert_scores_match()

    # A branch that is chosen by `device.type`, and not by `is_cpu`, would escape this test.
    with OperationLog() as log:
        models.learner(models.samples(tmp_path))
    assert any("scaled_dot_product" in name for name in log.names)
    assert not any(name.startswith("mkldnn") for name in log.names)


def test_a_mix_of_devices_is_noticed():
    on_meta, on_cpu = torch.ones(2, 2, device=META), torch.ones(2, 2)
    with OneDeviceMode():
        on_meta[torch.tensor([1])] * torch.tensor(2)
        with pytest.raises(AssertionError, match="mixes devices"):
            functional.linear(on_cpu, on_meta)
        with pytest.raises(AssertionError, match="mixes devices"):
            on_cpu[on_meta[0].long()]


def load_on_meta(model, models):
    """Load the model in bfloat16, as a GPU does, and move its weights to the `meta` device."""
    loaded = load_backbone(model, torch.device("cpu"), models.ours.picture_size)
    weights = loaded.model.to(META, torch.bfloat16)
    return type(loaded)(weights, loaded.processor, loaded.picture_size)


@pytest.mark.parametrize(("optimiser", "checkpointing"), [("adamw", False), ("muon", True)])
def test_a_training_step_mixes_no_devices(
    model, optimiser, checkpointing, lift_data, tmp_path, monkeypatch
):
    models = ModelPair(model, lift_data, size=64)
    samples, backbone = models.samples(tmp_path), load_on_meta(model, models)
    for sample in samples:  # the cache holds features in the model's precision
        sample.prompt.features.data = sample.prompt.features.bfloat16()
    target = torch.zeros(CODE_LENGTH + ARM_LENGTH)
    samples = [replace(sample, auxiliary_target=target) for sample in samples]
    # Qwen's vision tower, which holds its connector, cannot be built on `meta`.
    with_connector = optimiser == "muon" and isinstance(backbone, SmolVLMBackbone)
    learner = LoraModel(backbone, lora_config(backbone, 4, 0.1, with_connector))
    if connector := backbone.connector_lora:  # the cache then holds its input
        for features in (sample.prompt.features for sample in samples):
            features.data = features.new_zeros(*features.shape[:2], connector.in_features)
    generator = torch.Generator()  # `meta` has none of its own
    monkeypatch.setattr(torch, "Generator", lambda _: generator)
    with OneDeviceMode():
        stepper = OptimiserStepper(learner, ONE_PROCESS, MemoryPlan(2, checkpointing), optimiser)
        stepper.compute_gradient(samples)
        stepper.update(1e-3)
        stepper.evaluate(samples)
    assert all(tensor.is_meta for tensor in stepper.state().values() if tensor.ndim)


def test_a_decision_mixes_no_devices(model, handover_data):
    models = ModelPair(model, handover_data, size=64)
    features = models.ours.encode(models.spec.pictures(models.observations[0]))
    backbone = load_on_meta(model, models)
    # transformers reads numbers back while it computes the vision tower's constants.
    backbone.tower = lambda pixels: pixels.new_empty(features.shape)
    with OneDeviceMode():
        policy = AdapterPolicy(backbone, models.spec, arms=2)
        for observation in models.observations:  # the later ones continue from a kept prefix
            (decision,) = policy.decide([observation])
            assert len(decision.action) == 2
