// The lists of an offline report. Each mistake opens a list of the steps at which it was made.
const stepsByMistake = new Map();
clips.forEach(({ steps }, clipIndex) => {
  steps.forEach(({ action, label }, step) => {
    const name = `${action.join(" ")} for ${label.join(" ")}`;
    if (!stepsByMistake.has(name)) stepsByMistake.set(name, []);
    stepsByMistake.get(name).push([clipIndex, step]);
  });
});
for (const mistake of document.querySelectorAll("[data-mistake]")) {
  const places = stepsByMistake.get(mistake.dataset.mistake);
  const list = mistake.lastElementChild;
  mistake.ontoggle = () => {
    if (list.hasChildNodes()) return;
    for (const [clipIndex, step] of places) {
      list.append(clipButton(`${clips[clipIndex].title}, step ${step + 1}`, [clipIndex], step), " ");
    }
    openClips([places[0][0]], places[0][1]);
  };
}
clips.forEach(({ title, instruction, verdict }, clipIndex) => {
  $("episodes").append(tableLine("td", title, instruction, clipButton(verdict, [clipIndex])));
});
openClips([Math.max(0, clips.findIndex((clip) => !clip.success))]);
