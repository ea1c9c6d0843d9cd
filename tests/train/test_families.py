"""Each family of models through a user's whole path: train, resume, run, serve and export."""

import re
import signal
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny_models
import torch
import transformers as hf
import transformers_reference

from showharness import ShowHarnessError
from showharness.deploy.policies import load_policy
from showharness.deploy.policies.adapter import AdapterPolicy
from showharness.deploy.serving.server import serve_policy
from showharness.deploy.session import Session
from showharness.train.step import OptimiserStepper
from showharness.train.trainer import train
from showharness.vlm.manifest import Manifest, weights_digest

pytestmark = pytest.mark.slow


def load_as_the_card_says(adapter):
    """Run the Python lines of the adapter's card, and return their variables."""
    (code,) = re.findall(r"```python\n(.*?)```", (adapter / "README.md").read_text(), re.DOTALL)
    variables = {}
    with chdir(Path(Manifest.read(adapter).base_model).parent):  # the card has no private path
        exec(code.replace("THIS_ADAPTER", str(adapter)), variables)
    return SimpleNamespace(model=variables["model"], processor=variables["processor"])


def train_with_a_stop(settings, monkeypatch):
    update, calls = OptimiserStepper.update, []

    def stopping(*arguments):
        calls.append(1)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        update(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OptimiserStepper, "update", stopping)
        train(settings)
    return train(replace(settings, resume=True))


def test_an_unknown_connector_is_refused(stock_model, quick):
    with pytest.raises(ShowHarnessError, match="connector can be trained only in"):
        train(replace(quick, model=stock_model, connector="on"))


def test_a_family_trains_resumes_runs_serves_and_exports(
    stock_model, quick, franka, cli, tmp_path, monkeypatch
):
    settings = replace(quick, model=stock_model, batch_size=2, learning_rate=1e-2, dropout=0.1)
    manifest = train_with_a_stop(settings, monkeypatch)
    train(replace(settings, out=tmp_path / "unbroken"))
    assert weights_digest(settings.out) == weights_digest(tmp_path / "unbroken")

    run = "run --rig sim-franka --task lift --max-steps 1 --json --policy"
    assert cli(run, settings.out)["steps"] == 1
    cli("export", settings.out, "--out", tmp_path / "merged")

    seen, stock = Session(franka).observe(), load_as_the_card_says(settings.out)
    expected = transformers_reference.unit_probabilities(stock, manifest.prompt, seen, ())
    inputs = transformers_reference.model_inputs(stock, manifest.prompt, seen)
    tuned = stock.model(**inputs).logits
    with stock.model.disable_adapter():
        assert not torch.allclose(stock.model(**inputs).logits, tuned, atol=0.1)
    with serve_policy(AdapterPolicy.load(settings.out, manifest), manifest, port=0) as address:
        for name in (settings.out, address, tmp_path / "merged"):
            (decision,) = load_policy(name, franka).policy.decide([seen])
            assert decision.probabilities[0] == pytest.approx(expected, abs=1e-4)


def test_the_cards_lines_load_a_shortened_model(model, quick, franka):
    layers = {"vision_layers": 1, "language_layers": 2}
    settings = replace(quick, model=model, recipe="paper", learning_rate=1e-2, **layers)
    spec, seen = train(settings).prompt, Session(franka).observe()
    stock = load_as_the_card_says(settings.out)
    expected = transformers_reference.unit_probabilities(stock, spec, seen, ())
    (decision,) = load_policy(settings.out, franka).policy.decide([seen])
    assert decision.probabilities[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("thinks_by_default", [False, True])
def test_qwen_answers_without_thinking_and_its_export_does_too(
    thinks_by_default, quick, cli, tmp_path
):
    base = tiny_models.save_qwen(tmp_path / "base", thinks_by_default)
    spec = train(replace(quick, model=base, max_steps=0)).prompt
    ending = "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    assert (spec.template + spec.answer_lead).endswith(ending)

    cli("export", quick.out, "--out", merged := tmp_path / "merged")
    processor = hf.AutoProcessor.from_pretrained(merged)
    chat = [{"role": "user", "content": [{"type": "text", "text": "Lift."}]}]
    assert processor.apply_chat_template(chat, add_generation_prompt=True).endswith(ending)

    # Whatever the weights are, the model is made to say a unit, the answer's end, and more.
    answer = processor.tokenizer.encode("MV_UP<|im_end|>")
    forced = iter(answer + processor.tokenizer.encode("MV_DOWN" * 9))
    reply = hf.AutoModelForImageTextToText.from_pretrained(merged).generate(
        torch.tensor([[answer[0]]]),
        max_new_tokens=9,
        prefix_allowed_tokens_fn=lambda *_: [next(forced)],
    )
    assert reply[0, 1:].tolist() == answer


def test_smolvlm2_is_on_the_fast_path(quick, franka, tmp_path, capsys):
    base = tiny_models.save_smolvlm(tmp_path / "base", tiny_models.SMOLVLM2)
    settings = replace(quick, model=base, recipe="paper", learning_rate=1e-2)
    spec, seen = train(settings).prompt, Session(franka).observe()
    assert "with the fast path" in capsys.readouterr().err
    stock = load_as_the_card_says(settings.out)
    expected = transformers_reference.unit_probabilities(stock, spec, seen, ())
    (decision,) = load_policy(settings.out, franka).policy.decide([seen])
    assert decision.probabilities[0] == pytest.approx(expected, abs=1e-4)
