// The player steps through one episode, or through two side by side. pane.js shows each of them.
let panes = [];
let playTimer = null;

function openClips(clipIndices, step = 0) {
  const [first, second] = clipIndices.map((index) => clips[index]);
  const splitStep = second ? firstDifference(first.steps, second.steps) : -1;
  pause();
  panes = clipIndices.map((index) => new Pane(clips[index], splitStep));
  $("panes").replaceChildren(...panes.map((pane) => pane.view), ...panes.map((pane) => pane.explanation));
  $("panes").classList.toggle("two", Boolean(second));
  $("model-view-label").hidden = !panes.some((pane) => pane.clip.model_video);
  $("first-difference").hidden = !second;
  $("first-difference").disabled = splitStep < 0;
  $("first-difference").dataset.step = splitStep;
  $("first-difference").textContent = splitStep < 0 ? "They made the same moves" : `They first differ at step ${splitStep + 1}`;
  $("step").max = Math.max(1, ...panes.map((pane) => pane.length)) - 1;
  showStep(step);
}

// Return the index of the first step at which two episodes act differently, or -1.
function firstDifference(first, second) {
  const longer = first.length > second.length ? first : second;
  return longer.findIndex((_, index) => !isSameMove(first[index], second[index]));
}

// Trials of format version 1 have no step sizes.
function isSameMove(one, other) {
  const hasSizes = one?.step_size && other?.step_size;
  return String(one?.action) === String(other?.action) && (!hasSizes || String(one.step_size) === String(other.step_size));
}

function showStep(index) {
  $("step").value = index; // the slider clamps the index to the clips' steps
  for (const pane of panes) pane.showStep($("step").valueAsNumber);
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
  playTimer = setInterval(() => advance(1), 1000 / fps);
  $("play").textContent = "Pause";
}

function pause() {
  clearInterval(playTimer);
  playTimer = null;
  $("play").textContent = "Play";
}

// Return a button that opens clips in the player, at a step.
function clipButton(text, clipIndices, step = 0) {
  const button = makeElement("button", { className: clips[clipIndices[0]].success ? "succeeded" : "failed" }, text);
  button.onclick = () => {
    openClips(clipIndices, step);
    $("player").scrollTo(0, 0);
    if (getComputedStyle($("player")).position !== "sticky") $("player").scrollIntoView();
    $("to-list").onclick = () => button.scrollIntoView({ block: "center" });
  };
  return button;
}

$("play").onclick = () => (playTimer ? pause() : play());
$("back").onclick = () => advance(-1);
$("next").onclick = () => advance(1);
$("step").oninput = () => advance(0);
$("to-list").onclick = () => scrollTo(0, 0);
$("model-view").onchange = () => {
  for (const pane of panes) pane.chooseVideo();
  advance(0);
};
$("player").onclick = ({ target }) => target.dataset.step && showStep(target.dataset.step);
document.onkeydown = (event) => {
  const stepCount = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  // With Alt or Command, the arrows are the browser's Back and Forward.
  if (!stepCount || event.altKey || event.metaKey || event.target.matches("select")) return;
  event.preventDefault();
  advance(stepCount);
};
