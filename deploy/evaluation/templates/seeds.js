// The "Seed by seed" table. It shows one row of the table of success rates, or two side by side.
// `paired[i][j]` is the text of the paired test of rows i and j. player.js defines the rest.
function showSeedTable() {
  // A page with only one row has only one side.
  const rows = [$("first").selectedIndex, $("second").selectedIndex].slice(0, paired.length);
  const lines = [...clipsBySeed(rows)]
    .filter(([, clipIndices]) => !$("differing").checked || outcomesDiffer(clipIndices))
    .sort(([seedA], [seedB]) => seedA - seedB)
    .map(([seed, clipIndices]) => {
      const instructions = new Set(clipIndices.flatMap((index) => clips[index]?.instruction ?? []));
      return tableLine("td", seed, [...instructions].join(" / "), ...clipIndices.map(clipButton));
    });
  const header = tableLine("th", "Seed", "Instruction", ...rows.map((row) => `Run ${row + 1}`));
  $("seeds").replaceChildren(header, ...lines);
  $("paired").textContent = paired[rows[0]][rows.at(-1)];
}

// Map each seed to the index of its clip in each of `rows`, or to null where a row lacks the seed.
function clipsBySeed(rows) {
  const bySeed = new Map();
  clips.forEach((clip, clipIndex) => {
    rows.forEach((row, side) => {
      if (clip.row !== row) return;
      if (!bySeed.has(clip.seed)) bySeed.set(clip.seed, rows.map(() => null));
      bySeed.get(clip.seed)[side] = clipIndex;
    });
  });
  return bySeed;
}

function outcomesDiffer([first, second]) {
  return first !== null && second !== null && clips[first].success !== clips[second].success;
}

function tableLine(cellTag, ...cells) {
  return makeElement("tr", {}, ...cells.map((cell) => makeElement(cellTag, {}, cell)));
}

// Return a button that says how a clip ended, and that opens it in the player.
function clipButton(clipIndex) {
  if (clipIndex === null) return "";
  const { success, verdict, steps } = clips[clipIndex];
  const className = success ? "succeeded" : "failed";
  const button = makeElement("button", { className }, `${verdict}, ${steps.length} steps`);
  button.dataset.clip = clipIndex;
  return button;
}

for (const id of ["first", "second", "differing"]) $(id).onchange = showSeedTable;
showSeedTable();
