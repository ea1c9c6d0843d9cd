// Draws a RecorderView (see view.py) and the cameras' pictures. All text is set as text, never as HTML.

export const byId = (id) => document.getElementById(id);
const BACKGROUND = "#1b1e24";
const GAP = 14;
let view = null;
let images = {};
let pressed = new Set();

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function coloured(node, colour) {
  node.style.setProperty("--colour", colour);
  return node;
}

const badge = ({ text, colour }) => coloured(element("span", "badge", text), colour);

function text({ text, colour }) {
  const node = element("span", "", text);
  node.style.color = colour;
  return node;
}

function key({ name, label, colour, active, with_shift, cap, probability }) {
  const percent = probability === null ? "" : `${Math.round(100 * probability)}%`;
  const title = `${with_shift ? "Shift+" : ""}${cap}  ${percent}`.trim();
  const bar = element("i", "");
  bar.style.width = percent;
  const node = element("div", active ? "key active" : "key", element("b", "", title), element("small", "", label), bar);
  Object.assign(node.dataset, { key: name, shift: with_shift });
  return coloured(node, colour);
}

function arm({ state, force, recent_units, keys }) {
  const row = element("div", "row", text(state), force ? badge(force) : "", element("span", "", recent_units));
  return element("div", "arm", row, element("div", "keys", ...keys.map(key)));
}

const helpLine = ([name, line]) => element("div", "", element("dt", "", name), element("dd", "", line));

export function drawView(newView) {
  view = newView;
  const contents = {
    task: [view.task],
    badges: view.badges.map(badge),
    details: view.details.map(text),
    counts: [view.counts],
    help: view.help.map(helpLine),
    alert: [view.alert],
    message: [text(view.message)],
    hint: view.hint ? [view.hint] : [],
    tools: view.tools.map(key),
    "timeline-title": [text(view.timeline_title)],
    timeline: view.timeline.map((colour) => coloured(element("span", ""), colour)),
    arms: view.arms.map(arm),
    commands: view.commands.map(key),
  };
  for (const [id, children] of Object.entries(contents)) byId(id).replaceChildren(...children);
  byId("help").hidden = !view.help.length;
  byId("alert").hidden = !view.alert;
  lightKeys(pressed);
}

// Highlights the keys that are down. Their names are in lower case.
export function lightKeys(names) {
  pressed = names;
  for (const node of document.querySelectorAll(".key")) {
    const matchesShift = node.dataset.shift === String(pressed.has("lshift"));
    node.classList.toggle("pressed", matchesShift && pressed.has(node.dataset.key.toLowerCase()));
  }
}

export async function loadPictures(files) {
  const decoded = Object.entries(files).map(async ([name, file]) => {
    const letters = atob(file);
    const bytes = new Uint8Array(letters.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
    return [name, await createImageBitmap(new Blob([bytes]))];
  });
  const old = images;
  images = Object.fromEntries(await Promise.all(decoded));
  Object.values(old).forEach((image) => image.close());
}

// Returns the height, in CSS pixels, at which all pictures fit side by side.
export function pictureHeight() {
  const { clientWidth, clientHeight } = byId("views");
  const aspects = Object.values(images).map((image) => image.width / image.height);
  const total = aspects.reduce((sum, aspect) => sum + aspect, 0) || 1;
  return Math.max(1, Math.floor(Math.min(clientHeight, (clientWidth - GAP * aspects.length) / total)));
}

export function drawCameras() {
  const height = pictureHeight();
  Object.entries(images).forEach(([name, image], index) => {
    const canvas = byId("cameras").children[index] ?? byId("cameras").appendChild(element("canvas", ""));
    const width = Math.round((height * image.width) / image.height);
    const pixels = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (canvas.width !== pixels.width || canvas.height !== pixels.height) Object.assign(canvas, pixels);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const context = canvas.getContext("2d", { alpha: false });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.drawImage(image, 0, 0, width, height);
    drawOverlays(context, view.cameras[name], width, height);
  });
}

function drawOverlays(context, panel, width, height) {
  Object.assign(context, { lineCap: "round", lineJoin: "round", textAlign: "center", textBaseline: "middle" });
  for (const line of panel.lines) {
    context.beginPath();
    for (const [x, y] of line.points) context.lineTo(x * width, y * height);
    Object.assign(context, { strokeStyle: BACKGROUND, lineWidth: line.width + 2 }).stroke();
    Object.assign(context, { strokeStyle: line.colour, lineWidth: line.width }).stroke();
  }
  for (const { point, text, colour } of panel.labels) {
    drawLabel(context, text, point[0] * width, point[1] * height, 11, colour);
  }
  drawLabel(context, panel.title, width / 2, height - 13, 13, "#e8eaed");
  if (panel.warning) drawLabel(context, panel.warning, width / 2, 16, 13, BACKGROUND, "#ffb454");
}

function drawLabel(context, text, x, y, size, colour, fill = BACKGROUND) {
  context.font = `bold ${size}px system-ui, sans-serif`;
  const width = context.measureText(text).width + 0.7 * size;
  context.beginPath();
  context.roundRect(x - width / 2, y - 0.7 * size, width, 1.4 * size, 5);
  Object.assign(context, { fillStyle: fill }).fill();
  Object.assign(context, { fillStyle: colour }).fillText(text, x, y + 1);
}
