// The WebSocket to the recorder. messages.py describes what is sent.

import { byId, drawCameras, drawView, loadPictures, pictureHeight } from "./draw.js";

const MAX_SILENCE_MS = 1000;
const RECONNECT_MS = 1000;
const NO_CONNECTION = "There is no connection, so the arm stands still. The episode is kept. Trying again.";
const WATCHING = "Another page is driving. This one can only watch, and stop the arm.";
// After these codes from server.py, the page does not connect again.
const FINAL_NOTICES = {
  4401: "The token is missing or wrong. Open the whole address that the recorder printed, with its token.",
  4429: "Too many pages are open. Close one, and load this one again.",
  4000: "The recorder has ended. You can close this page.",
};
let socket = null;
let seen = 0;
let seenAt = 0;
let isDriving = false;
let finalNotice = "";

// The token comes in the address, after the #. It is moved out of sight, and kept for a reload.
function readToken() {
  if (location.hash) sessionStorage.token = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  return sessionStorage.token ?? "";
}

const isActive = () => !document.hidden && document.hasFocus();

// Nothing is queued for later. An event that waited in a stalled page is marked as that much older.
export function send(message, happenedAt = performance.now()) {
  if (socket.readyState !== WebSocket.OPEN) return;
  const waitedSeconds = Math.max(0, seenAt - happenedAt) / 1000;
  socket.send(JSON.stringify({ ...message, seen: seen - waitedSeconds, is_active: isActive() }));
}

export function sendBeat() {
  send({ kind: "beat", picture_height: document.hidden ? 0 : Math.round(pictureHeight() * devicePixelRatio) });
  showNotice();
}

function notice() {
  if (finalNotice) return finalNotice;
  if (!seenAt) return "Connecting.";
  if (socket.readyState !== WebSocket.OPEN || performance.now() - seenAt > MAX_SILENCE_MS) return NO_CONNECTION;
  if (!isActive()) return "Click here to drive.";
  return isDriving ? "" : WATCHING;
}

function showNotice() {
  const textContent = notice();
  byId("notice").classList.toggle("small", textContent === WATCHING);
  if (byId("notice").textContent !== textContent) Object.assign(byId("notice"), { textContent, hidden: !textContent });
}

async function show(update, onPrompt) {
  if (update.pictures) await loadPictures(update.pictures);
  if (update.view) drawView(update.view);
  if (update.pictures || update.view) drawCameras();
  onPrompt(update.prompt);
  [seen, seenAt, isDriving] = [update.now, performance.now(), update.is_driving];
  sendBeat();
}

export function connect(onOpen, onPrompt) {
  const token = readToken();
  let shown = Promise.resolve(); // keeps the updates in order
  socket = new WebSocket(`ws://${location.host}/page`);
  socket.onopen = () => {
    socket.send(token);
    onOpen();
  };
  socket.onmessage = (event) => {
    shown = shown.then(() => show(JSON.parse(event.data), onPrompt));
    shown.catch(() => event.target.close());
  };
  socket.onclose = (event) => {
    finalNotice = FINAL_NOTICES[event.code] ?? "";
    if (!finalNotice) setTimeout(connect, RECONNECT_MS, onOpen, onPrompt);
  };
}

setInterval(showNotice, 200);
addEventListener("hashchange", () => location.reload());
