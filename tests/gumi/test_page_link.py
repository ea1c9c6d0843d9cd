"""The page's WebSocket, with a client that can be late, silent or wrong."""

import asyncio
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
from stand_ins.scripted_policy import ScriptedPolicy

from showharness.deploy.policies import LoadedPolicy
from showharness.gumi.api import serve_api
from showharness.gumi.keys import load_key_map
from showharness.gumi.page import connection, server
from showharness.gumi.rig_thread import RigThread
from showharness.gumi.settings import RecordSettings
from showharness.interpreters.interpreter import StepSize

TOKEN = "t" * 16


@pytest.fixture
def recorder(data, monkeypatch):
    # On a busy machine, nothing is late by chance. A test makes a message late by its time.
    monkeypatch.setattr(connection, "MAX_KEY_DELAY_S", 60)
    monkeypatch.setattr(connection, "MAX_SILENCE_S", 120)
    settings = RecordSettings("sim-franka", "lift", data, step_m=0.002)
    with RigThread(settings.open) as thread, serve_api(thread, load_key_map(1), 0, TOKEN) as url:
        thread.url = url
        yield thread


class Client:
    def __init__(self, socket):
        self.socket, self.view = socket, None

    async def send(self, kind, age=0, is_active=True, **fields):
        message = {"kind": kind, "seen": time.monotonic() - age, "is_active": is_active}
        await self.socket.send_json(message | fields)

    async def until(self, condition, is_active=True):
        async with asyncio.timeout(60):
            while True:
                await self.send("beat", picture_height=0, is_active=is_active)
                self.update = await self.socket.receive_json()
                self.view = self.update.get("view", self.view)
                if condition():
                    return


@asynccontextmanager
async def connect(recorder, token=TOKEN):
    async with aiohttp.ClientSession() as http, http.ws_connect(f"{recorder.url}/page") as socket:
        await socket.send_str(token)
        yield Client(socket)


async def settled_steps(recorder):
    """Return the number of steps, once a held key would have repeated several times."""
    await asyncio.sleep(0.8)
    job = recorder.submit(lambda arbiter: arbiter.recording.session.steps, takes_over=False)
    return await asyncio.wrap_future(job)


def test_a_wrong_token_another_origin_and_another_host_get_nothing(recorder):
    async def main():
        async with connect(recorder, "wrong") as page:
            await page.send("down", key="End")
            assert (await page.socket.receive()).data == server.WRONG_TOKEN
        async with connect(recorder) as page:
            await page.send("down", key=["W"])
            async for _ in page.socket:  # it is closed
                pass
        async with aiohttp.ClientSession() as http:
            for headers in ({"Origin": "http://example.invalid"}, {"Host": "example.invalid"}):
                for path in ("/", "/page"):
                    assert (await http.get(recorder.url + path, headers=headers)).status == 403

    asyncio.run(main())
    assert not recorder.submit(lambda arbiter: arbiter.recording.session.rig.fault).result(60)


@pytest.mark.slow
def test_late_keys_and_a_second_page_move_nothing_but_can_stop(recorder):
    async def main():
        async with connect(recorder) as first, connect(recorder) as second:
            await first.until(lambda: first.update["is_driving"])
            for key in ("W", "Home", "V", "F5", "Enter"):
                await first.send("down", age=61, key=key)
            await first.until(lambda: "5 key presses were dropped" in first.view["alert"])
            await second.send("down", key="W")
            await second.until(lambda: "not driving" in second.view["alert"])
            assert (await settled_steps(recorder), recorder.status.driver) == (0, "operator")
            await second.send("down", age=61, key="Esc")
            await first.until(lambda: recorder.status.fault)
            await first.until(lambda: not first.update["is_driving"], is_active=False)
            await second.until(lambda: second.update["is_driving"])

    asyncio.run(main())


@pytest.mark.slow
@pytest.mark.parametrize("away", ["silent", "unfocused"])
def test_a_page_that_is_away_releases_its_keys_and_pauses_the_policy(away, recorder, monkeypatch):
    async def leave_and_return(page):
        with monkeypatch.context() as patch:
            if away == "silent":
                patch.setattr(connection, "MAX_SILENCE_S", 1)
                await asyncio.sleep(1.2)
            else:
                await page.until(lambda: not page.update["is_driving"], is_active=False)
            steps = await settled_steps(recorder)
        await page.until(lambda: page.update["is_driving"])
        assert (await settled_steps(recorder), recorder.status.driver) == (steps, "operator")
        return steps

    async def main():
        async with connect(recorder) as page:
            await page.until(lambda: page.update["is_driving"])
            await page.send("down", key="A")
            await page.until(lambda: recorder.status.steps >= 3)
            steps = await leave_and_return(page)
            await page.send("down", key="P")
            await page.until(lambda: recorder.status.steps > steps)
            await leave_and_return(page)
            assert "page was away" in recorder.status.message.text

    policy = LoadedPolicy(ScriptedPolicy("STILL"), StepSize())
    recorder.submit(lambda arbiter: setattr(arbiter, "policy", policy)).result(60)
    asyncio.run(main())
