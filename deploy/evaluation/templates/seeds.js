// The lists of trials. "Seed by seed" shows one run, or the two that the menus name.
// `trials[i]` describes `clips[i]`, and `comparisons[a][b]` compares run a with run b.
function chosenRuns() {
  return [...new Set([$("first").selectedIndex, $("second").selectedIndex])];
}

// Return a line for each layout, with the index of its clip in each run, or null if it has none.
function seedLines(runs) {
  const isPaired = !comparisons[runs[0]][runs.at(-1)].unpaired;
  const byLayout = new Map();
  trials.forEach(({ run, layout }, clipIndex) => {
    if (!runs.includes(run)) return;
    const key = isPaired ? layout : clipIndex;
    if (!byLayout.has(key)) byLayout.set(key, runs.map(() => null));
    byLayout.get(key)[runs.indexOf(run)] = clipIndex;
  });
  return [...byLayout.values()];
}

// Return the clip, and after it the other chosen run's clip of the same layout if there is one.
function withPartner(clipIndex, line) {
  return [clipIndex, ...line.filter((other) => other !== null && other !== clipIndex)];
}

function outcomesDiffer([first, second = null]) {
  return first !== null && second !== null && clips[first].success !== clips[second].success;
}

// Return a trial's seed, with its task and shift if they are needed to tell trials apart.
function layoutName({ task, shift, seed }) {
  return [seed, ...(hasSeveralTasks ? [task] : []), ...(shift === "none" ? [] : [shift])].join(", ");
}

function seedTableLine(line) {
  const shown = line.find((clipIndex) => clipIndex !== null);
  const layout = makeElement("span", {}, makeElement("b", {}, layoutName(trials[shown])), " ", clips[shown].instruction);
  const buttons = line.map((clipIndex) => {
    if (clipIndex === null) return "";
    const { verdict, steps } = clips[clipIndex];
    return clipButton(`${verdict}, ${steps.length} steps`, withPartner(clipIndex, line));
  });
  return tableLine("td", layout, ...buttons);
}

function showComparison() {
  const runs = chosenRuns();
  const { names, test, differences } = comparisons[runs[0]][runs.at(-1)];
  $("paired").textContent = runs.length > 1 ? test : "Choose two different runs to compare them.";
  const settings = differences.map((row) => tableLine("td", `${row.stage}: ${row.setting}`, row.first, row.second));
  $("differences").replaceChildren(...(settings.length ? [tableLine("th", "What differs", ...names), ...settings] : []));

  const allLines = seedLines(runs);
  const shownLines = allLines.filter((line) => !$("differing").checked || outcomesDiffer(line));
  $("seeds").replaceChildren(tableLine("th", "Seed", ...names.slice(0, runs.length)), ...shownLines.map(seedTableLine));
  const hasFailure = (line) => line.some((clipIndex) => clipIndex !== null && !clips[clipIndex].success);
  const opened = allLines.find(outcomesDiffer) ?? allLines.find(hasFailure) ?? allLines[0];
  openClips(opened.filter((clipIndex) => clipIndex !== null));
}

// The address holds the choice, so that Back and a reload restore the menus and the tables together.
function restoreChoice() {
  const [first, second, differing] = location.hash.slice(1).split(",").map(Number);
  if (comparisons[first]?.[second]) {
    [$("first").selectedIndex, $("second").selectedIndex] = [first, second];
    $("differing").checked = differing === 1;
  }
  showComparison();
}

for (const id of ["first", "second", "differing"]) {
  $(id).onchange = () => location.replace(`#${$("first").selectedIndex},${$("second").selectedIndex},${+$("differing").checked}`);
}
const hasSeveralTasks = trials.some(({ task }) => task !== trials[0].task);
for (const list of document.querySelectorAll("[data-cause]")) {
  trials.forEach((trial, clipIndex) => {
    if (clips[clipIndex].verdict !== list.dataset.cause) return;
    const text = (comparisons.length > 1 ? `${trial.run + 1}: ` : "") + layoutName(trial);
    list.append(Object.assign(clipButton(text, [clipIndex]), { title: clips[clipIndex].title }), " ");
  });
}
onhashchange = restoreChoice;
restoreChoice();
