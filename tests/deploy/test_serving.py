"""The real server and client, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest
import transformers as hf
from PIL import Image
from stand_ins.scripted_policy import confident_policy
from tiny_models import FIXTURES

from showharness import Fault, ShowHarnessError
from showharness.data.episodes import read_episodes
from showharness.deploy.evaluation import evaluate
from showharness.deploy.policies import load_policy
from showharness.deploy.rollout import rollout
from showharness.deploy.serving.client import RemotePolicy
from showharness.deploy.serving.server import serve_policy
from showharness.deploy.serving.wire import MAX_BODY_BYTES, DecideRequest, PromptObservation
from showharness.deploy.session import Session
from showharness.interpreters.rig import open_rig
from showharness.train.settings import TrainSettings
from showharness.train.trainer import train
from showharness.vlm.manifest import Manifest
from showharness.vlm.prompt import fill_template

MANIFEST = Manifest.model_validate_json((FIXTURES / "manifest-v1.json").read_text())


def ask(address, method, route, body=None, **headers):
    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request(method, route, body, {k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        return response.status, json.load(response)


@contextmanager
def served(policy):
    command = [sys.executable, "-m", "showharness.cli", "serve", "--port", "0", "--policy", policy]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[-1]
        finally:
            server.kill()


def stock_answer(model, processor, spec, seen):
    """With transformers alone, and none of the processor's options."""
    one = processor.image_token
    one = f"<|vision_start|>{one}<|vision_end|>" if "pad" in one else one
    text = fill_template(spec.template, pictures=one * len(spec.cameras), **spec.fields(seen))
    pictures = [Image.fromarray(picture) for picture in spec.pictures(seen)]
    inputs = processor(text=[text], images=[pictures], return_tensors="pt")
    reply = model.generate(**inputs, max_new_tokens=16, do_sample=False)
    return processor.decode(reply[0, inputs["input_ids"].shape[1] :]).split(spec.answer_end)[0]


@pytest.mark.slow
@pytest.mark.usefixtures("no_denormals")
@pytest.mark.parametrize(
    ("family", "data", "rig", "task"),
    [
        ("qwen", "handover_data", "sim-piper-dual", "handover"),
        ("smolvlm", "lift_data", "sim-franka", "lift"),
    ],
)
def test_served_local_and_exported_choose_alike(family, data, rig, task, request, cli, tmp_path):
    data, adapter, merged = request.getfixturevalue(data), tmp_path / "a", tmp_path / "merged"
    recipe = {"max_steps": 120, "batch_size": 8, "picture_size": 64, "learning_rate": 4e-3}
    model = request.getfixturevalue(family)
    flags = {"conventions": False, "recipe": "paper"} | recipe
    spec = train(TrainSettings(data, adapter, model, **flags)).prompt
    cli("export", adapter, "--out", merged)
    seen = [step.observation for episode in read_episodes(data) for step in episode.steps()]
    with open_rig(rig, task) as opened, served(adapter) as (_, url):
        policies = (
            load_policy(name, opened, greedy=True).policy for name in (adapter, url, merged)
        )
        local, remote, exported = ([p.decide([one])[0] for one in seen] for p in policies)
    assert len({decision.action for decision in local}) > 3
    for others in (remote, exported):
        assert [d.action for d in others] == [d.action for d in local]
        for ours, theirs in zip(local, others, strict=True):
            assert theirs.probabilities[-1] == pytest.approx(ours.probabilities[-1], abs=1e-4)
    stock = [
        kind.from_pretrained(merged) for kind in (hf.AutoModelForImageTextToText, hf.AutoProcessor)
    ]
    sure = [
        (s, d)
        for s, d in zip(seen, local, strict=True)
        if max(d.probabilities[0].values()) > 0.7 < max(d.probabilities[-1].values())
    ]
    assert len(sure) > 10  # where it is not, `generate` takes the likeliest token and not unit
    for one, decision in sure[::3]:
        assert stock_answer(*stock, spec, one).split() == list(decision.action)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fate", "message"),
    [(signal.SIGKILL, "No usable answer"), (signal.SIGSTOP, "no answer within")],
)
def test_a_server_that_dies_or_stalls_leaves_the_arm_held(fate, message, franka, tmp_path):
    script = (
        "from showharness.deploy.serving.server import Manifest, serve_policy\n"
        "from stand_ins.scripted_policy import confident_policy\n"
        f"manifest = Manifest.model_validate_json({MANIFEST.model_dump_json()!r})\n"
        "with serve_policy(confident_policy('MV_UP'), manifest) as url: "
        "print(url, flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(FIXTURES.parent)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **options) as server:
        remote, session = (
            RemotePolicy(server.stdout.readline().strip(), 2),
            Session(franka, out=tmp_path),
        )

        class SignalsTheServer:
            def decide(self, batch):
                if len(batch[0].past) == 2:
                    server.send_signal(fate)
                    os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                return remote.decide(batch)

        start = franka.setpoints[0].position
        with pytest.raises(Fault, match=message):
            rollout([session], SignalsTheServer())
        server.kill()
    assert franka.setpoints[0].position - start == pytest.approx([0, 0, 0.04], abs=0.002)
    (episode,) = read_episodes(tmp_path)
    assert (len(episode.steps()), episode.header.outcome.end_reason) == (2, "interrupted")


def test_a_reply_that_trickles_in_late_is_not_taken():
    def trickle():
        with listener.accept()[0] as client, pytest.raises(OSError):
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 100000\r\n\r\n")
            while True:
                client.sendall(b" ")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=trickle)).start()
        with pytest.raises(Fault, match=r"no answer within 0\.3 s"):
            RemotePolicy(f"http://127.0.0.1:{listener.getsockname()[1]}", 0.3)
        thread.join()


@pytest.mark.slow
def test_the_client_refuses_another_rig_another_policy_and_an_illegal_action(franka, refusal):
    seen = [Session(franka).observe()]
    with serve_policy(confident_policy("MV_UP MV_UP"), MANIFEST) as url:
        assert "the rig has 2 arms" in refusal(
            "run --rig sim-piper-dual --task handover --policy", url
        )
        with pytest.raises(Fault, match="not one legal unit"):
            (remote := RemotePolicy(url, 30)).decide(seen)
    other, port = MANIFEST.model_copy(update={"step_m": 0.04}), int(url.rsplit(":")[-1])
    with (
        serve_policy(confident_policy("MV_UP"), other, port=port),
        pytest.raises(Fault, match="another policy"),
    ):
        remote.decide(seen)
    assert "showharness serve" in refusal("run --rig sim-franka --task lift --policy", url)
    assert "names no host" in refusal("run --rig sim-franka --task lift --policy http://")


@pytest.mark.slow
def test_routes_limits_and_the_token(franka, refusal, monkeypatch):
    seen = PromptObservation.from_observation(Session(franka).observe(), MANIFEST)

    def body(count=1, **changes):
        observations = [seen.model_copy(update=changes)] * count
        return DecideRequest.model_construct(
            policy=MANIFEST.identity(), observations=observations
        ).model_dump_json()

    with serve_policy(confident_policy("MV_UP"), MANIFEST) as url:
        assert url.startswith("http://127.0.0.1:")
        assert ask(url, "GET", "/health")[1]["ok"]
        assert Manifest.model_validate(ask(url, "GET", "/manifest")[1]["manifest"]) == MANIFEST
        status, reply = ask(url, "POST", "/decide", body(2))
        assert (status, [d["action"] for d in reply["decisions"]]) == (200, [["MV_UP"]] * 2)
        assert reply["timing"].keys() == {"waiting_ms", "deciding_ms"}
        for bad in (
            "",
            "[]",
            body(17),
            body(pictures=[b"x"]),
            body(arm_states=()),
            body(task="x" * 501),
        ):
            assert ask(url, "POST", "/decide", bad)[0] == 400
        assert ask(url, "POST", "/decide", Content_Length=str(MAX_BODY_BYTES + 1))[0] == 413
        assert ask(url, "GET", "/decide")[0] == 404
    monkeypatch.delenv("SHOWHARNESS_TOKEN", raising=False)
    assert "SHOWHARNESS_TOKEN" in refusal("serve --policy absent --host 127.0.0.2")
    with serve_policy(confident_policy("MV_UP"), MANIFEST, token="secret") as url:
        with pytest.raises(Fault, match="needs its token"):
            RemotePolicy(url, 30)
        monkeypatch.setenv("SHOWHARNESS_TOKEN", "secret")
        assert RemotePolicy(url, 30).manifest == MANIFEST


@pytest.mark.slow
def test_a_remote_policy_imports_no_torch():
    script = (
        "import sys; from showharness.cli.main import main; main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules"
    )
    with serve_policy(confident_policy("DONE"), MANIFEST) as url:
        flags = f"eval --rig sim-franka --task lift --episodes 2 --json --policy {url}".split()
        report = json.loads(subprocess.check_output([sys.executable, "-c", script, *flags]))
    assert report["end_reasons"] == {"done": 2}


@pytest.mark.slow
def test_an_evaluation_does_not_resume_on_a_server_with_other_weights(tmp_path):
    def resume(url):
        evaluate("sim-franka", "lift", url, range(1), tmp_path, max_steps=1, resume=True)

    with serve_policy(confident_policy("MV_UP"), MANIFEST) as url:
        resume(url)
    later, port = MANIFEST.model_copy(update={"training": {"steps": 9}}), int(url.split(":")[-1])
    refused = pytest.raises(ShowHarnessError, match="other weights")
    with serve_policy(confident_policy("MV_UP"), later, port=port), refused:
        resume(url)
