"""A hosted model as the proposer. It calls one tool with each reply."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from showharness.deploy.harness_file import Harness
from showharness.deploy.hosted.chat import Chat, Question
from showharness.deploy.hosted.replies import Form
from showharness.deploy.hosted.settings import Hosting
from showharness.deploy.plugins import Halt
from showharness.errors import ShowHarnessError, reason
from showharness.harness.rules import MAX_UNITS, Rule
from showharness.improve.evolve.arena import Start, require_no_outage
from showharness.improve.evolve.bench import Bench
from showharness.improve.evolve.builtin import SNAPSHOTS
from showharness.improve.evolve.edits import FIXED_KEYS, edited, our_plugins
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.text import clean_task
from showharness.units import Unit, is_legal

MAX_CALLS = 30
"""In one round."""
REPLY_TOKENS = 16_000
BRIEF = f"""You improve the TOML harness around a frozen robot policy. Call one tool a reply, and
give the fields that it does not use as 0, [] or "".
history: show the candidate `number`, with its failures, and make it the parent of your draft.
probe: restore the failure on the seed `number` from just before it, run at most {MAX_UNITS} `steps`
of one unit an arm, read the simulator, and let the policy go on in your draft.
edit: replace the draft with the TOML `text`. Change no [hosted], {", ".join(FIXED_KEYS)}.
test: run the draft from the start of a few failed seeds.
submit: hand the draft in, with your hypothesis in one line as `text`. It must win on other seeds.
The units: {"; ".join(f"{unit}: {unit.effect}" for unit in Unit)}."""


class Call(Form):
    tool: Literal["history", "probe", "edit", "test", "submit"]
    number: int
    steps: list[list[Unit]]
    text: str


@dataclass(frozen=True)
class Hosted:
    model: str
    timeout: float

    def propose(self, bench: Bench) -> Proposal | None:
        tools = _Tools(bench, parent := bench.best()[0], bench.harness(parent))
        tools.log.append(tools.history(parent.number))
        for _ in range(MAX_CALLS):
            if proposal := tools.use(self._ask(bench, tools)):
                return proposal
        raise Halt(f"{self.model} submitted nothing in {MAX_CALLS} calls.")

    def _ask(self, bench: Bench, tools: "_Tools") -> Call:
        def read(reply: str) -> Call:
            try:
                return Call.read(reply)
            except ValueError as error:
                tools.refuse("a reply", reason(error))
                raise

        bench.lab.require()
        transcript, left = bench.lab.folder / "transcript.jsonl", int(bench.lab.left("tokens"))
        hosting = Hosting(transcript=transcript, episode_tokens=left, reply_tokens=REPLY_TOKENS)
        chat = Chat(hosting, self.timeout)
        text = "\n".join([BRIEF, _keys(), *map(_summary, bench.candidates), *tools.log])
        try:
            return chat.ask(Question(self.model, text, {}, Call.model_json_schema()), read)
        finally:
            bench.lab.charge(tokens=chat.account.tokens)
            require_no_outage(chat)


@dataclass
class _Tools:
    bench: Bench
    parent: Candidate
    draft: Harness
    log: list[str] = field(default_factory=list)

    def use(self, call: Call) -> Proposal | None:
        try:
            if call.tool == "submit":
                return self.submit(call.text)
            tools: dict[str, Callable[[], str]] = {
                "history": lambda: self.history(call.number),
                "probe": lambda: self.probe(call.number, call.steps),
                "edit": lambda: self.edit(call.text),
                "test": self.test,
            }
            self.log.append(f"{call.tool}: {tools[call.tool]()}")
        except ShowHarnessError as error:
            self.refuse(call.tool, str(error))
        return None

    def refuse(self, what: str, why: str) -> None:
        from showharness.deploy.hosted.server import without_key

        why = without_key(why)[:500].encode(errors="replace").decode().replace("\0", "")
        self.log.append(f"Refused {what}: {why}")
        entry = {"round": len(self.bench.candidates), "refused": what, "why": why}
        with (self.bench.lab.folder / "refusals.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def history(self, number: int) -> str:
        if number not in range(len(self.bench.candidates)):
            raise ShowHarnessError(f"There is no candidate {number}.")
        self.parent = self.bench.candidates[number]
        self.draft = self.bench.harness(self.parent)
        failures = (f"Seed {s.seed}: {s.failure}" for s in self.bench.failures(self.parent))
        return "\n".join([f"The draft is now candidate {number}:", self.draft.text, *failures])

    def probe(self, seed: int, steps: list[list[Unit]]) -> str:
        starts = [start for start in self.bench.failures(self.parent) if start.seed == seed]
        if not (starts and (failure := starts[0].failure)):
            raise ShowHarnessError(f"The draft's parent did not fail on a seed {seed}.")
        if not failure.snapshot:
            raise ShowHarnessError("This simulator takes no snapshots. Use test, and not probe.")
        actions, arms = tuple(map(tuple, steps)), len(failure.snapshot.setpoints)
        if len(steps) > MAX_UNITS or not all(
            is_legal(a, arms) and Unit.DONE not in a for a in actions
        ):
            raise ShowHarnessError(f"Give at most {MAX_UNITS} steps of one unit an arm, but DONE.")
        return self._tried([replace(starts[0], actions=actions)])

    def edit(self, text: str) -> str:
        harness, arena = edited(self.bench.start, text), self.bench.lab.arena
        with arena.open() as rig:
            arena.load(harness, rig)
        self.draft = harness
        return f"The draft is now:\n{text}"

    def test(self) -> str:
        return self._tried([Start(s.seed) for s in self.bench.failures(self.parent)[:SNAPSHOTS]])

    def submit(self, hypothesis: str) -> Proposal:
        if not self.bench.is_new(self.draft):
            raise ShowHarnessError("The draft has been scored already. Edit it first.")
        if not (told := clean_task(hypothesis)):
            raise ShowHarnessError("Give your hypothesis as the text.")
        found = [line for line in self.log if line.startswith(("probe", "test", "Refused"))]
        return Proposal(
            parent=self.parent.number, harness=self.draft.text, hypothesis=told, evidence=found
        )

    def _tried(self, starts: list[Start]) -> str:
        if self.bench.lab.left("probes") < len(starts):
            raise ShowHarnessError("The budget for probes is spent.")
        results = self.bench.lab.probe(self.draft, starts)
        ends = ("success" if r.success else r.failure or "halted" for r in results)
        return " ".join(
            f"Seed {r.seed}: {r.state}. Then {end}." for r, end in zip(results, ends, strict=True)
        )


def _summary(c: Candidate) -> str:
    score = f"{c.successes} of {c.episodes}, {c.verdict}"
    return f"Candidate {c.number}, from {c.parent}: {score}. {c.hypothesis}"


def _keys() -> str:
    tables = {
        f"[{name}]": kind
        for name, kind in our_plugins().items()
        if name not in ("rules", "reviewer")
    }
    schemas = {
        name: kind.model_json_schema() for name, kind in (tables | {"[[rules]]": Rule}).items()
    }
    return "\n".join(
        f"{name} {schema.get('description', '')} Keys: {json.dumps(schema['properties'])}"
        for name, schema in schemas.items()
    )
