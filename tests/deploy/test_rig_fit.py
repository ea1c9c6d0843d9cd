"""An adapter is refused for its arms alone, and for its cameras alone, served or not."""

import shutil
from contextlib import ExitStack

import pytest
from stand_ins.scripted_policy import confident_policy

from showharness import ShowHarnessError
from showharness.deploy.policies import load_policy
from showharness.deploy.serving.server import serve_policy
from showharness.interpreters.rig import open_rig
from showharness.vlm.manifest import Manifest


@pytest.fixture(params=["folder", "server"])
def policy(request, adapter, tmp_path):
    """Names an adapter for these arms and cameras."""

    def name(arms, cameras):
        manifest = Manifest.read(adapter)
        prompt = manifest.prompt.model_copy(update={"cameras": cameras})
        manifest = manifest.model_copy(update={"arms": arms, "prompt": prompt})
        if request.param == "server":
            return stack.enter_context(serve_policy(confident_policy("STILL"), manifest))
        manifest.write(shutil.copytree(adapter, tmp_path / "adapter"))
        return tmp_path / "adapter"

    with ExitStack() as stack:
        yield name


@pytest.fixture
def blocks(examples):
    """One arm, and the cameras scene and above."""
    with open_rig("blocks", "lift") as rig:
        yield rig


def test_an_adapter_for_two_arms_is_refused_on_one_that_has_its_cameras(policy, blocks):
    with pytest.raises(ShowHarnessError, match=r"is for 2 arms.*but the rig has 1 arm"):
        load_policy(policy(2, ("scene", "above")), blocks)


def test_an_adapter_is_refused_on_a_rig_that_lacks_one_of_its_cameras(policy, examples, refusal):
    message = refusal("run --rig blocks --task lift --policy", policy(1, ("scene", "wrist")))
    assert "cameras scene, wrist, but the rig has 1 arm and cameras scene, above" in message


def test_a_camera_that_the_adapter_does_not_use_is_no_obstacle(policy, blocks):
    assert load_policy(policy(1, ("above",)), blocks).manifest.prompt.cameras == ("above",)
