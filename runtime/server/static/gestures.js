// Turns the mouse, fingers and the keyboard into taps and drags in the picture's pixels.
// A tool has tap(point, event), and may have drag(start), which gives {move(point), end(), cancel()}, or nothing to pan.
// It may have grabs(point), which says beforehand whether a drag from there would be its own.
import { element } from "./dom.js";
import { dot } from "./ink.js";
import { state, updateSoon } from "./state.js";
import * as viewport from "./viewport.js";

const SLACK = { mouse: 5, pen: 8, touch: 12 }; // how far a tap may slide, in the stage's pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const stage = element("stage");
const pointers = new Map(); // id → where it is on the stage
let tool = null;
let press = null; // where a single pointer went down, until it turns out to be a drag
let drag = null;
let keyPoint = null; // the keyboard's pointer

export function setTool(next) {
  tool = next;
  stage.classList.toggle("pointing", Boolean(tool));
}

export function drawKeyPointer() {
  if (keyPoint && document.activeElement === stage) dot(keyPoint, drag ? "#6cb4ff" : "#fff", 6);
}

function onStage({ clientX, clientY }) {
  const { left, top } = stage.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function stopDrag(how) {
  drag?.[how]?.();
  drag = press = null;
  updateSoon();
}

function tap(point, event) {
  if (viewport.isInside(point)) tool?.tap(point, event);
}

stage.addEventListener("pointerdown", (event) => {
  if (event.target.closest("button")) return;
  stage.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, onStage(event));
  keyPoint = null;
  stopDrag("cancel"); // a second finger makes it a pinch
  if (pointers.size === 1 && event.button !== 1) press = onStage(event);
});

stage.addEventListener("pointermove", (event) => {
  const [before, now] = [pointers.get(event.pointerId), onStage(event)];
  if (!before) return;
  if (press) {
    if (viewport.distance(press, now) < (SLACK[event.pointerType] ?? SLACK.touch)) return;
    drag = tool?.drag?.(viewport.intoPicture(viewport.toPicture(press)));
    press = null;
  }
  pointers.set(event.pointerId, now);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  if (drag) drag.move(viewport.intoPicture(viewport.toPicture(now)));
  else if (other) viewport.zoomBy(viewport.distance(now, other) / (viewport.distance(before, other) || 1), other);
  if (!drag) viewport.pan(now.map((value, axis) => (value - before[axis]) / pointers.size));
  updateSoon();
});

stage.addEventListener("pointerup", (event) => {
  if (!pointers.delete(event.pointerId)) return;
  if (press) tap(viewport.toPicture(press), event);
  stopDrag("end");
});

stage.addEventListener("pointercancel", (event) => {
  pointers.delete(event.pointerId);
  stopDrag("cancel");
});

// A finger that has nothing to do in the picture scrolls the page.
stage.addEventListener("touchstart", (event) => {
  const point = viewport.intoPicture(viewport.toPicture(onStage(event.touches[0])));
  const grabs = tool?.grabs?.(point) ?? (state.frame && tool?.drag);
  if (event.cancelable && (grabs || event.touches.length > 1 || viewport.isZoomed())) event.preventDefault();
}, { passive: false });

stage.addEventListener("contextmenu", (event) => tool && event.preventDefault());

stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  viewport.zoomBy(Math.exp(-Math.sign(event.deltaY) * Math.min(0.25, Math.abs(event.deltaY) / 100)), onStage(event));
});

function moveKeyPointer(direction, fast) {
  const stride = (fast ? 40 : 6) / viewport.scale();
  const last = viewport.pictureSize().map((side) => side - 0.5);
  keyPoint = keyPoint.map((value, axis) => Math.min(last[axis], Math.max(0, value + stride * direction[axis])));
  viewport.reveal(keyPoint);
  drag?.move(keyPoint);
}

stage.addEventListener("keydown", (event) => {
  if (event.target !== stage || event.ctrlKey || event.metaKey) return;
  const zoomAround = () => viewport.toStage(keyPoint);
  const keys = {
    Enter: () => tap(keyPoint, event),
    " ": () => (drag ? stopDrag("end") : (drag = tool?.drag?.(keyPoint))),
    Escape: () => stopDrag("cancel"),
    "+": () => viewport.zoomBy(1.5, zoomAround()),
    "=": () => viewport.zoomBy(1.5, zoomAround()),
    "-": () => viewport.zoomBy(1 / 1.5, zoomAround()),
    0: viewport.fit,
  };
  const handle = ARROWS[event.key] ? () => moveKeyPointer(ARROWS[event.key], event.shiftKey) : keys[event.key];
  if (!handle) return;
  event.preventDefault();
  if (!keyPoint || !viewport.isInside(keyPoint)) keyPoint = viewport.toPicture(viewport.stageCentre());
  handle();
  updateSoon();
});
