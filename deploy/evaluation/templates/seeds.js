// The table of seeds, for one row of the summary or for two.
function listSeeds() {
  const rows = [$("first").selectedIndex, $("second").selectedIndex].slice(0, paired.length);
  const seeds = new Map();
  clips.forEach((one, number) => rows.forEach((row, side) => {
    if (one.row !== row) return;
    if (!seeds.has(one.seed)) seeds.set(one.seed, rows.map(() => null));
    seeds.get(one.seed)[side] = number;
  }));
  const differ = (pair) => !pair.includes(null) && clips[pair[0]].success !== clips[pair[1]].success;
  const lines = [...seeds]
    .filter(([, pair]) => !$("differing").checked || differ(pair))
    .sort(([a], [b]) => a - b)
    .map(([seed, pair]) => {
      const asked = new Set(pair.flatMap((number) => clips[number]?.instruction ?? []));
      return line("td", seed, [...asked].join(" / "), ...pair.map(verdict));
    });
  const head = line("th", "Seed", "Instruction", ...rows.map((row) => `Run ${row + 1}`));
  $("seeds").replaceChildren(head, ...lines);
  $("paired").textContent = paired[rows[0]][rows.at(-1)];
}

function line(tag, ...cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function verdict(number) {
  if (number === null) return "";
  const { success, verdict, beats } = clips[number];
  const className = success ? "succeeded" : "failed";
  const button = element("button", { className }, `${verdict}, ${beats.length} steps`);
  button.dataset.clip = number;
  return button;
}

for (const id of ["first", "second", "differing"]) $(id).onchange = listSeeds;
listSeeds();
