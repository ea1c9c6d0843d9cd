// A pane shows one episode in the player. Each clip is a `PlayerClip` of player.py.
// A user's text reaches the page only through `append` and `textContent`, so it never runs as HTML.
const $ = (id) => document.getElementById(id);
const { clips, lines, fps } = JSON.parse($("data").textContent);

function makeElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function tableLine(cellTag, ...cells) {
  return makeElement("tr", {}, ...cells.map((cell) => makeElement(cellTag, {}, cell)));
}

class Pane {
  // `splitStep` is the index of the first step at which another pane's clip differs, or -1.
  constructor(clip, splitStep) {
    this.clip = clip;
    this.length = clip.steps.length + (clip.halt ? 1 : 0); // a halt is a decision with no step
    [this.view, this.explanation] = $("pane").content.cloneNode(true).children;
    for (const part of [this.view, this.explanation]) part.firstElementChild.append(clip.title);
    const verdict = makeElement("b", { className: clip.success ? "succeeded" : "failed" }, clip.verdict);
    this.find(".instruction").append(clip.instruction, " ", verdict);
    this.find(".timeline").append(...this.timelineCells(splitStep));
    for (const [purpose, command] of Object.entries(clip.commands)) {
      this.find(".commands").append(textBlock(purpose, command));
    }
    this.chooseVideo();
  }

  find(selector) {
    return this.view.querySelector(selector) ?? this.explanation.querySelector(selector);
  }

  timelineCells(splitStep) {
    return Array.from({ length: this.length }, (_, index) => {
      const marks = [...(this.clip.steps[index]?.marks ?? ["blocked"]), ...(index === splitStep ? ["split"] : [])];
      const title = `Step ${index + 1}: ${this.clip.steps[index]?.action.join(" ") ?? "halted"}`;
      const cell = makeElement("span", { className: marks.join(" "), title });
      cell.dataset.step = index;
      return cell;
    });
  }

  chooseVideo() {
    const { video, model_video } = this.clip;
    const chosen = ($("model-view").checked && model_video) || video;
    this.find("video").hidden = !chosen;
    this.find(".no-video").hidden = Boolean(chosen);
    if (chosen) this.find("video").src = `data:video/mp4;base64,${chosen}`;
  }

  showStep(requestedIndex) {
    const index = Math.max(0, Math.min(requestedIndex, this.length - 1));
    const step = this.clip.steps[index];
    const decision = step?.decision ?? this.clip.halting_decision;
    this.find("video").currentTime = (index + 0.5) / fps; // the middle of the step's frame
    this.find(".current")?.classList.remove("current");
    this.find(".timeline").children[index]?.classList.add("current");
    const caption = step ? this.describeStep(index) : [`Halted: ${this.clip.halt || "before its first step"}`];
    if (index < requestedIndex) caption.push("The episode has ended.");
    this.find(".caption").replaceChildren(...caption.map((line) => makeElement("p", {}, line)));
    const arms = step?.probabilities ?? [];
    const armName = (arm) => (arms.length === 2 ? ["Left arm", "Right arm"][arm] : "");
    this.find(".units").replaceChildren(...arms.flatMap((units, arm) => [armName(arm), probabilityList(units, step.action[arm])]));
    this.find(".decision").replaceChildren(...explainDecision(decision));
  }

  describeStep(index) {
    const { steps, label_name } = this.clip;
    const { action, label, result, reason, decision, marks } = steps[index];
    const compared = label ? `; ${label_name}: ${label.join(" ")}` : "";
    return [
      `Step ${index + 1} of ${steps.length}: ${action.join(" ")}${compared}`,
      ...decision.changes.map((change) => `Here, ${change}.`),
      ...(result === "ok" ? [] : [`It was ${result}${reason ? ": " + reason : ""}.`]),
      ...(marks.includes("departure") ? ["This is the first lasting departure from the expert."] : []),
    ];
  }
}

// Return a bar for the probability of each unit of one arm.
function probabilityList(probabilities, chosenUnit) {
  const items = Object.entries(probabilities).map(([unit, value]) => {
    const className = unit === chosenUnit ? "chosen" : "";
    const percent = `${(100 * value).toFixed(1)}%`;
    const item = makeElement("li", { className }, makeElement("span", {}, unit), makeElement("span", {}, percent));
    item.style.backgroundSize = `${percent} 100%`;
    return item;
  });
  return makeElement("ul", {}, ...items);
}

// Return the elements that show a `DecisionTrace` of traces.py.
function explainDecision({ prompt, subtask, plugin_states, exchanges }) {
  const states = [...(subtask ? [`Now: ${subtask}`] : []), ...plugin_states];
  return [
    ...states.map((state) => makeElement("p", {}, state)),
    ...exchanges.flatMap(({ model, request, reasoning, reply, refused, error }) => [
      textBlock(reply === null ? `${model} gave no reply` : `The reply of ${model}`, reply ?? error),
      ...(refused ? [makeElement("p", { className: "failed" }, `It was refused, as ${refused}.`)] : []),
      ...(reasoning ? [textBlock("Its reasoning", reasoning)] : []),
      textBlock("Its prompt", joinLines(request)),
    ]),
    ...(prompt.length ? [textBlock("The prompt", joinLines(prompt))] : []),
  ];
}

function joinLines(lineNumbers) {
  return lineNumbers.map((number) => lines[number]).join("\n");
}

function textBlock(heading, text) {
  return makeElement("figure", {}, makeElement("figcaption", {}, heading), makeElement("pre", {}, text));
}
