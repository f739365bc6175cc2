// The live picture: each class tinted, and each object outlined and named.
import { element } from "./dom.js";
import { short } from "./figures.js";
import { isCramped, label, path, rectangle } from "./ink.js";
import { css, isHidden } from "./legend.js";
import { drawPlaces, fitted } from "./places.js";
import { packColour } from "./stage.js";
import { chosenCamera, isLive, state } from "./state.js";
import { scale } from "./viewport.js";

const MOST_NAMES = 40; // more would cover the picture
const UNFAMILIAR = "#ff9d3c";
const CULPRIT = "#ff4d42";
const CULPRIT_RIM = 8; // in the stage's pixels

const visibleClasses = () => state.shown.legend.filter((entry) => !isHidden(entry));

export function livePicture() {
  if (!state.shown) return null;
  const { image, picture } = state.shown;
  const alpha = Math.round(2.55 * element("opacity").value);
  const visible = visibleClasses();
  function tint(pixels) {
    const colours = new Map(visible.map(({ value, colour }) => [value, packColour(colour, alpha)]));
    let start = 0;
    picture.values.forEach((value, run) => pixels.fill(colours.get(value) ?? 0, start, (start += picture.lengths[run])));
  }
  const version = [alpha, visible.map(({ value }) => value).join()];
  return { image, width: picture.width, height: picture.height, tint: picture.values && tint, version };
}

const lengthOf = ({ length_mm: length }) => (length ? `, ${short(length)} mm` : "");

function drawFaults() {
  const { unfamiliar_places: places = [], culprits = [] } = state.shown.picture;
  const rim = CULPRIT_RIM / scale();
  for (const [x, y, width, height] of culprits) rectangle([x - rim, y - rim], [x + width + rim, y + height + rim], CULPRIT, { width: 3 });
  for (const { outline } of places) path(outline, UNFAMILIAR, { closed: true, dashed: true, fill: `${UNFAMILIAR}30` });
  for (const place of places.slice(0, MOST_NAMES)) label(`Unfamiliar${lengthOf(place)}`, place.box.slice(0, 2), UNFAMILIAR);
}

function drawObjects() {
  const { objects, classes } = state.shown.picture;
  const colours = new Map(visibleClasses().map(({ value, colour }) => [value, css(colour)]));
  const visible = objects.filter(({ value }) => colours.has(value));
  for (const { outline, value } of visible) path(outline, colours.get(value), { closed: true });
  for (const found of visible.slice(0, MOST_NAMES)) {
    label(`${found.class}${found.id == null || isCramped() ? "" : ` #${found.id}`}${lengthOf(found)}`, found.box.slice(0, 2), colours.get(found.value));
  }
  const uncounted = new Set(visibleClasses().flatMap(({ value, countable }) => (countable ? [] : [value])));
  for (const { class: name, centroid, value } of classes) {
    if (centroid && uncounted.has(value)) label(name, centroid, colours.get(value));
  }
}

function annotate() {
  const camera = chosenCamera();
  if (camera?.roi) {
    const [left, top, width, height] = camera.roi;
    rectangle([left, top], [left + width, top + height], "#fff", { dashed: true, width: 1 });
  }
  if (!isLive()) return;
  drawPlaces(fitted(camera, state.shown.picture));
  if (camera.state === "cannot judge") return;
  drawFaults();
  drawObjects();
}

// Teaching replaces these with the hint and the tool by which it starts from the live picture.
export const invitation = { hint: () => "", tool: () => null };

export const watchingScene = {
  active: () => true,
  hint: () => invitation.hint(),
  tool: () => invitation.tool(),
  picture: livePicture,
  annotate,
};
