// Sends the operator's keys, clicks and text to the recorder, which decides what they do.

import { byId, lightKeys } from "./draw.js";
import { connect, send, sendBeat } from "./link.js";

// The names of a key map, for the browser's codes that no rule in keyName covers.
const KEY_NAMES = {
  ShiftLeft: "LShift", ShiftRight: "RShift", Escape: "Esc", Backquote: "`", Quote: "'", Equal: "=",
  Minus: "-", BracketLeft: "[", BracketRight: "]", Comma: ",", Period: ".", Semicolon: ";", Slash: "/",
  Backslash: "\\", IntlBackslash: "NonUSBackslash", NumpadAdd: "KP_Plus", NumpadSubtract: "KP_Minus",
  NumpadDecimal: "KP_Period",
};
const FOCUS_CLICK_MS = 200;
const pressed = new Set();
const touched = new Map(); // the key under each finger or mouse button
const caps = {};
const input = byId("prompt-text");
let prompt = null;
let isAnswered = false;
let focusedAt = -Infinity;

const keyName = (code) => KEY_NAMES[code] ?? code.replace(/^(Key|Digit|Arrow)/, "").replace(/^Numpad/, "KP_");

function press(key, event, shift, shortcut) {
  pressed.add(key.toLowerCase());
  lightKeys(pressed);
  send({ kind: "down", key, shift, shortcut }, event.timeStamp);
}

function release(key, event) {
  pressed.delete(key.toLowerCase());
  lightKeys(pressed);
  send({ kind: "up", key }, event.timeStamp);
}

// The browser may keep the releases of these keys for itself.
function releaseAll(event) {
  for (const key of pressed) release(key, event);
}

// Only some browsers tell the whole layout. The others tell each key's letter when it is pressed.
function learnCap(code, letter) {
  if (!/^\S$/.test(letter) || /^(Digit|Numpad)/.test(code) || caps[keyName(code)] === letter) return false;
  caps[keyName(code)] = letter;
  return true;
}

async function sendCaps() {
  const layout = await navigator.keyboard?.getLayoutMap?.().catch(() => null);
  layout?.forEach((letter, code) => learnCap(code, letter));
  send({ kind: "caps", caps });
}

// Only Enter or Esc closes the field, even if the link is renewed. Else the rest of the text would drive the arm.
function showPrompt(newPrompt) {
  isAnswered &&= newPrompt !== null;
  if (prompt || isAnswered || !newPrompt) return;
  prompt = newPrompt;
  byId("prompt-title").textContent = `${prompt.title}:`;
  byId("prompt").hidden = false;
  input.value = "";
  input.focus();
}

function editPrompt(event) {
  if (event.key === "ArrowUp") input.value = prompt.old_text;
  if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
  send({ kind: "text", text: event.key === "Enter" ? input.value : null });
  [prompt, isAnswered, byId("prompt").hidden] = [null, true, true];
}

addEventListener("keydown", (event) => {
  // A key that is typed into the field counts as a shortcut, for which only the stop key works.
  const shortcut = event.ctrlKey || event.altKey || event.metaKey || prompt !== null;
  if (!shortcut && event.code !== "F11") event.preventDefault();
  if (prompt && event.code === "F5") event.preventDefault();
  if (event.repeat || (prompt && event.code === "Numpad1" && event.key === "1")) return;
  if (!shortcut && !event.shiftKey && learnCap(event.code, event.key)) send({ kind: "caps", caps });
  press(keyName(event.code), event, event.shiftKey, shortcut);
  if (shortcut) releaseAll(event);
  if (prompt) editPrompt(event);
});
addEventListener("keyup", (event) => release(keyName(event.code), event));

addEventListener("pointerdown", (event) => {
  const key = event.target.closest(".key");
  if (!key || event.button !== 0) return;
  // The click that brings the focus counts as a shortcut, for which only the stop key works.
  const bringsFocus = !document.hasFocus() || event.timeStamp - focusedAt < FOCUS_CLICK_MS;
  touched.set(event.pointerId, key.dataset.key);
  document.body.setPointerCapture(event.pointerId);
  event.preventDefault(); // so that a prompt keeps the focus
  press(key.dataset.key, event, key.dataset.shift === "true", bringsFocus || prompt !== null);
});
for (const kind of ["pointerup", "pointercancel", "lostpointercapture"]) {
  addEventListener(kind, (event) => {
    if (touched.has(event.pointerId)) release(touched.get(event.pointerId), event);
    touched.delete(event.pointerId);
  });
}
addEventListener("contextmenu", (event) => event.preventDefault());

addEventListener("focus", (event) => {
  focusedAt = event.timeStamp;
  sendBeat();
});
for (const kind of ["blur", "visibilitychange"]) {
  addEventListener(kind, (event) => {
    releaseAll(event);
    sendBeat();
  });
}

connect(sendCaps, showPrompt);
