// The player, which steps through one episode. Each clip is a `PlayerClip` of page.py.
// A user's text reaches the page only through `append` and `textContent`, so it never runs as HTML.
const $ = (id) => document.getElementById(id);
const clips = JSON.parse($("clips").textContent);
let currentClip;
let playTimer = null;

function makeElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function loadClip(clipIndex) {
  currentClip = clips[clipIndex];
  const { seed, instruction, verdict, video, steps } = currentClip;
  pause();
  $("playing").textContent = `${seed}: ${instruction} (${verdict})`;
  $("video").hidden = !video;
  $("no-video").hidden = Boolean(video);
  if (video) $("video").src = `data:video/mp4;base64,${video}`;
  $("step").max = steps.length - 1;
  showStep(0);
}

function showStep(requestedIndex) {
  $("step").value = requestedIndex; // the slider clamps the index to the clip's steps
  const index = $("step").valueAsNumber;
  const step = currentClip.steps[index];
  if (!step) {
    $("caption").textContent = "It was halted before its first step.";
    $("units").replaceChildren();
    return;
  }
  const result = step.result === "ok" ? "" : ` (${step.result})`;
  const label = step.label ? `; recorded: ${step.label.join(" ")}` : "";
  $("caption").textContent =
    `Step ${index + 1} of ${currentClip.steps.length}: ${step.action.join(" ")}${result}${label}`;
  $("video").currentTime = (index + 0.5) / FPS; // the middle of the step's frame
  const tables = step.probabilities.map((units, arm) => probabilityTable(units, step.action[arm]));
  $("units").replaceChildren(...tables);
  if (!tables.length) $("units").append("This policy gives no probabilities.");
}

// Return a table with a bar for the probability of each unit of one arm.
function probabilityTable(probabilities, chosenUnit) {
  const rows = Object.entries(probabilities).map(([unit, value]) => {
    const cells = [unit, makeElement("meter", { value }), `${(100 * value).toFixed(1)}%`];
    const className = unit === chosenUnit ? "chosen" : "";
    return makeElement("tr", { className }, ...cells.map((cell) => makeElement("td", {}, cell)));
  });
  return makeElement("table", {}, ...rows);
}

function isAtLastStep() {
  return $("step").value === $("step").max;
}

function advance(stepCount) {
  showStep($("step").valueAsNumber + stepCount);
  if (isAtLastStep()) pause();
}

function play() {
  if (isAtLastStep()) showStep(0);
  playTimer = setInterval(() => advance(1), 1000 / FPS);
  $("play").textContent = "Pause";
}

function pause() {
  clearInterval(playTimer);
  playTimer = null;
  $("play").textContent = "Play";
}

$("play").onclick = () => (playTimer ? pause() : play());
$("back").onclick = () => advance(-1);
$("next").onclick = () => advance(1);
$("step").oninput = () => advance(0);
// Any button with a `data-clip` attribute opens the clip with that index.
document.onclick = ({ target }) => {
  if (!target.dataset.clip) return;
  loadClip(target.dataset.clip);
  $("playing").scrollIntoView({ block: "nearest" });
};
document.onkeydown = ({ key, target }) => {
  const stepCount = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (stepCount && !target.matches("input, select")) advance(stepCount);
};

// Start with the first failure, or with the first clip if none failed.
const firstFailure = clips.findIndex((clip) => !clip.success);
loadClip(Math.max(0, firstFailure));
