// Steps through one episode. A user's text reaches the page only through `append` and `textContent`.
const $ = (id) => document.getElementById(id);
const clips = JSON.parse($("clips").textContent);
let clip, timer;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function load(number) {
  clip = clips[number];
  pause();
  $("playing").textContent = `${clip.seed}: ${clip.instruction} (${clip.verdict})`;
  $("video").hidden = !clip.video;
  $("no-video").hidden = Boolean(clip.video);
  if (clip.video) $("video").src = `data:video/mp4;base64,${clip.video}`;
  $("step").max = clip.beats.length - 1;
  show(0);
}

function show(wanted) {
  $("step").value = wanted;
  const step = $("step").valueAsNumber, beat = clip.beats[step];
  if (!beat) {
    $("caption").textContent = "It was halted before its first step.";
    return $("units").replaceChildren();
  }
  const result = beat.result === "ok" ? "" : ` (${beat.result})`;
  const label = beat.label ? `; recorded: ${beat.label.join(" ")}` : "";
  $("caption").textContent =
    `Step ${step + 1} of ${clip.beats.length}: ${beat.action.join(" ")}${result}${label}`;
  $("video").currentTime = (step + 0.5) / FPS;
  $("units").replaceChildren(...beat.probabilities.map((own, arm) => bars(own, beat.action[arm])));
  if (!beat.probabilities.length) $("units").append("This policy gives no probabilities.");
}

function bars(probabilities, chosen) {
  const rows = Object.entries(probabilities).map(([unit, value]) => {
    const cells = [unit, element("meter", { value }), `${(100 * value).toFixed(1)}%`];
    const className = unit === chosen ? "chosen" : "";
    return element("tr", { className }, ...cells.map((cell) => element("td", {}, cell)));
  });
  return element("table", {}, ...rows);
}

function advance(steps) {
  show($("step").valueAsNumber + steps);
  if ($("step").value === $("step").max) pause();
}

function pause() {
  timer = clearInterval(timer);
  $("play").textContent = "Play";
}

$("play").onclick = () => {
  if (timer) return pause();
  if ($("step").value === $("step").max) show(0);
  timer = setInterval(advance, 1000 / FPS, 1);
  $("play").textContent = "Pause";
};
$("back").onclick = () => advance(-1);
$("next").onclick = () => advance(1);
$("step").oninput = () => advance(0);
document.onclick = ({ target }) => {
  if (!target.dataset.clip) return;
  load(target.dataset.clip);
  $("playing").scrollIntoView({ block: "nearest" });
};
document.onkeydown = ({ key, target }) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (steps && !target.matches("input, select")) advance(steps);
};
load(Math.max(0, clips.findIndex((one) => !one.success)));
