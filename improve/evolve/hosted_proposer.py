"""The proposer that asks a hosted model. The model calls one tool in each reply.

The model edits a *draft* of the harness file, which starts as a copy of an earlier candidate, the
*parent*. A *probe* runs the draft from a snapshot just before one of the parent's failures. The
docstring of the `evolve` package explains the whole search.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import BaseModel

from showharness.deploy.harness_file import HarnessFile
from showharness.deploy.hosted.access import redact_secrets
from showharness.deploy.hosted.chat import HostedChat, HostedQuestion
from showharness.deploy.hosted.replies import ReplySchema
from showharness.deploy.hosted.settings import HostedSettings
from showharness.deploy.plugins import Halt
from showharness.errors import ShowHarnessError, one_line
from showharness.harness.rules import MAX_RULE_UNITS, Rule
from showharness.improve.evolve.builtin_proposer import MAX_PROBED_FAILURES
from showharness.improve.evolve.edits import PROTECTED_KEYS, check_edit, our_plugins
from showharness.improve.evolve.history import Candidate, Proposal
from showharness.improve.evolve.proposer import ProposerContext
from showharness.improve.evolve.sim_runner import EpisodeResult, EpisodeStart, require_no_outage
from showharness.text import clean_task
from showharness.units import Unit, is_legal

MAX_TOOL_CALLS = 30
"""The most tools that the model may call in one round."""
MAX_REPLY_TOKENS = 16_000
"""The longest reply, which must have room for a whole harness file."""
MAX_REFUSAL_CHARACTERS = 500
"""The reason for a refusal is cut to this length, because it may quote the model's reply."""
PROMPT = f"""You improve the TOML harness around a frozen robot policy. Call one tool a reply, and
give the fields that it does not use as 0, [] or "".
history: show the candidate `number`, with its failures, and make it the parent of your draft.
probe: restore the failure on the seed `number` from just before it, run at most \
{MAX_RULE_UNITS} `steps`
of one unit an arm, read the simulator, and let the policy go on in your draft.
edit: replace the draft with the TOML `text`. Change no [hosted], {", ".join(PROTECTED_KEYS)}.
test: run the draft from the start of a few failed seeds.
submit: hand the draft in, with your hypothesis in one line as `text`. It must win on other seeds.
The units: {"; ".join(f"{unit}: {unit.effect}" for unit in Unit)}."""


# One call of a tool, as `PROMPT` explains it. The class's schema is sent to the model, so a
# docstring or another name would change what the model reads.
class ToolCall(ReplySchema, title="Call"):
    tool: Literal["history", "probe", "edit", "test", "submit"]
    number: int
    steps: list[list[Unit]]
    text: str


@dataclass(frozen=True)
class HostedProposer:
    """Lets a hosted model edit and test a draft of the harness, until it submits one."""

    model: str
    timeout: float
    """The seconds that one answer may take."""

    def propose(self, context: ProposerContext) -> Proposal | None:
        parent = context.ranked_candidates()[0]
        tools = _ProposerTools(context, parent, draft=context.harness_of(parent))
        tools.log.append(tools.history(parent.number))
        for _ in range(MAX_TOOL_CALLS):
            proposal = tools.execute(self._ask_for_call(context, tools))
            if proposal:
                return proposal
        raise Halt(f"{self.model} submitted nothing in {MAX_TOOL_CALLS} calls.")

    def _ask_for_call(self, context: ProposerContext, tools: "_ProposerTools") -> ToolCall:
        """Send the model the results of this round so far, and return its next call of a tool."""

        def parse_reply(reply: str) -> ToolCall:
            try:
                return ToolCall.read(reply)
            except ValueError as error:
                tools.log_refusal("a reply", one_line(error))
                raise

        scorer = context.scorer
        scorer.require_budget()
        settings = HostedSettings(
            transcript=scorer.folder / "transcript.jsonl",
            episode_tokens=int(scorer.remaining("tokens")),
            reply_tokens=MAX_REPLY_TOKENS,
        )
        chat = HostedChat(settings, self.timeout)
        candidates = [_describe_candidate(candidate) for candidate in context.candidates]
        text = "\n".join([PROMPT, _describe_harness_keys(), *candidates, *tools.log])
        try:
            return chat.ask(
                HostedQuestion(self.model, text, {}, ToolCall.model_json_schema()), parse_reply
            )
        finally:
            scorer.charge(tokens=chat.usage.tokens)
            require_no_outage(chat.outages)


@dataclass
class _ProposerTools:
    """The model's five tools, and their state in one round.

    The model reads what a tool returns, and the message of any error that it raises.
    """

    context: ProposerContext
    parent: Candidate
    draft: HarnessFile
    log: list[str] = field(default_factory=list)
    """The result of each call so far."""

    def execute(self, call: ToolCall) -> Proposal | None:
        """Run a tool and log its result. Return a proposal only for a valid `submit`."""
        try:
            match call.tool:
                case "submit":
                    return self.submit(call.text)
                case "history":
                    output = self.history(call.number)
                case "probe":
                    output = self.probe(call.number, call.steps)
                case "edit":
                    output = self.edit(call.text)
                case "test":
                    output = self.test()
            self.log.append(f"{call.tool}: {output}")
        except ShowHarnessError as error:
            self.log_refusal(call.tool, str(error))
        return None

    def log_refusal(self, what: str, why: str) -> None:
        """Tell the model why a call or a reply was refused, and add that to `refusals.jsonl`."""
        why = redact_secrets(why)[:MAX_REFUSAL_CHARACTERS]
        # The reason may become part of a commit message, which can hold neither invalid Unicode nor
        # NUL.
        why = why.encode(errors="replace").decode().replace("\0", "")
        self.log.append(f"Refused {what}: {why}")
        entry = {"round": len(self.context.candidates), "refused": what, "why": why}
        with (self.context.scorer.folder / "refusals.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def history(self, number: int) -> str:
        """Make a candidate the parent and the draft, and return its text and its failures."""
        if number not in range(len(self.context.candidates)):
            raise ShowHarnessError(f"There is no candidate {number}.")
        self.parent = self.context.candidates[number]
        self.draft = self.context.harness_of(self.parent)
        failures = [f"Seed {start.seed}: {start.failure}" for start in self._failed_starts()]
        return "\n".join([f"The draft is now candidate {number}:", self.draft.text, *failures])

    def probe(self, seed: int, steps: list[list[Unit]]) -> str:
        """Restore the parent's failure on a seed, execute `steps`, and then run the draft."""
        start = next((start for start in self._failed_starts() if start.seed == seed), None)
        if start is None or start.failure is None:
            raise ShowHarnessError(f"The draft's parent did not fail on a seed {seed}.")
        if not start.failure.snapshot:
            raise ShowHarnessError("This simulator takes no snapshots. Use test, and not probe.")
        actions = tuple(tuple(units) for units in steps)
        arm_count = len(start.failure.snapshot.setpoints)
        if len(actions) > MAX_RULE_UNITS or not all(
            is_legal(action, arm_count) and Unit.DONE not in action for action in actions
        ):
            raise ShowHarnessError(
                f"Give at most {MAX_RULE_UNITS} steps of one unit an arm, but DONE."
            )
        return self._run_draft([replace(start, actions=actions)])

    def edit(self, text: str) -> str:
        """Replace the draft, if the text is an allowed edit and a valid harness for the policy."""
        harness = check_edit(self.context.initial_harness, text)
        runner = self.context.scorer.runner
        with runner.open_simulator() as rig:
            runner.load(harness, rig)  # raises an error if a plugin refuses its settings
        self.draft = harness
        return f"The draft is now:\n{text}"

    def test(self) -> str:
        """Run the draft from the beginning of some seeds that the parent failed on."""
        sample = self._failed_starts()[:MAX_PROBED_FAILURES]
        return self._run_draft([EpisodeStart(start.seed) for start in sample])

    def submit(self, hypothesis: str) -> Proposal:
        """Return the draft as a proposal, with this round's experiments as its evidence."""
        if not self.context.is_new(self.draft):
            raise ShowHarnessError("The draft has been scored already. Edit it first.")
        hypothesis = clean_task(hypothesis)
        if not hypothesis:
            raise ShowHarnessError("Give your hypothesis as the text.")
        return Proposal(
            parent=self.parent.number,
            harness=self.draft.text,
            hypothesis=hypothesis,
            evidence=[line for line in self.log if line.startswith(("probe", "test", "Refused"))],
        )

    def _failed_starts(self) -> list[EpisodeStart]:
        return self.context.failed_starts(self.parent)

    def _run_draft(self, starts: list[EpisodeStart]) -> str:
        scorer = self.context.scorer
        if scorer.remaining("probes") < len(starts):
            raise ShowHarnessError("The budget for probes is spent.")
        return " ".join(_describe_result(result) for result in scorer.probe(self.draft, starts))


def _describe_result(result: EpisodeResult) -> str:
    ending = "success" if result.success else str(result.failure or "halted")
    return f"Seed {result.seed}: {result.state}. Then {ending}."


def _describe_candidate(candidate: Candidate) -> str:
    score = f"{candidate.successes} of {candidate.episodes}, {candidate.verdict}"
    return f"Candidate {candidate.number}, from {candidate.parent}: {score}. {candidate.hypothesis}"


def _describe_harness_keys() -> str:
    """Return a line for each TOML section that the model may write, with its meaning and keys."""
    sections: dict[str, type[BaseModel]] = {
        f"[{name}]": plugin
        for name, plugin in our_plugins().items()
        if name not in ("rules", "reviewer")
    }
    sections["[[rules]]"] = Rule
    lines = []
    for heading, section in sections.items():
        schema = section.model_json_schema()
        description = schema.get("description", "")
        lines.append(f"{heading} {description} Keys: {json.dumps(schema['properties'])}")
    return "\n".join(lines)
