// Where the picture lies on the stage. A point is [x, y], in the picture's pixels or in the stage's.
import { element } from "./dom.js";
import { updateSoon } from "./state.js";

const MOST_ZOOM = 16;
const stage = element("stage");
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
let size = [1, 1];
let zoom = 1;
let centre = [0.5, 0.5]; // of the stage, in the picture's pixels
let stageSize = [1, 1];

export const pictureSize = () => size;
export const isZoomed = () => zoom > 1;
export const scale = () => zoom * Math.min(stageSize[0] / size[0], stageSize[1] / size[1]);
export const toStage = (point) => point.map((value, axis) => (value - centre[axis]) * scale() + stageSize[axis] / 2);
export const toPicture = (point) => point.map((value, axis) => (value - stageSize[axis] / 2) / scale() + centre[axis]);
export const isInside = (point) => point.every((value, axis) => value >= 0 && value < size[axis]);
export const intoPicture = (point) => point.map((value, axis) => clamp(value, 0, size[axis]));
export const stageCentre = () => stageSize.map((side) => side / 2);
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export function setPictureSize(width, height) {
  if (width === size[0] && height === size[1]) return;
  size = [width, height];
  fit();
}

export function fit() {
  zoom = 1;
  pan([0, 0]);
}

// By so many of the stage's pixels, but never so far that the picture leaves it.
export function pan(offset) {
  centre = centre.map((value, axis) => {
    const half = Math.min(size[axis], stageSize[axis] / scale()) / 2;
    return clamp(value - offset[axis] / scale(), half, size[axis] - half);
  });
  updateSoon();
}

export function zoomBy(factor, around = stageCentre()) {
  const fixed = toPicture(around);
  zoom = clamp(zoom * factor, 1, MOST_ZOOM);
  pan(toStage(fixed).map((value, axis) => around[axis] - value));
}

// Pans just enough to bring a point onto the stage.
export function reveal(point) {
  pan(toStage(point).map((value, axis) => clamp(value, 0, stageSize[axis]) - value));
}

export function measureStage() {
  const measured = [stage.clientWidth, stage.clientHeight].map((side) => Math.max(1, side));
  if (String(measured) === String(stageSize)) return stageSize;
  stageSize = measured;
  pan([0, 0]);
  return stageSize;
}

new ResizeObserver(measureStage).observe(stage);
element("zoom-in").addEventListener("click", () => zoomBy(1.5));
element("zoom-out").addEventListener("click", () => zoomBy(1 / 1.5));
element("zoom-fit").addEventListener("click", fit);
