// The live picture: each class tinted, and each object outlined and named.
import { element } from "./dom.js";
import { label, path, rectangle } from "./ink.js";
import { css, isHidden } from "./legend.js";
import { drawPlaces } from "./places.js";
import { packColour } from "./stage.js";
import { chosenCamera, isLive, state } from "./state.js";

const MOST_NAMES = 40; // more would cover the picture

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

function drawObjects() {
  const { objects, classes } = state.shown.picture;
  const colours = new Map(visibleClasses().map(({ value, colour }) => [value, css(colour)]));
  const visible = objects.filter(({ value }) => colours.has(value));
  for (const { outline, value } of visible) path(outline, colours.get(value), { closed: true });
  for (const { class: name, id, box, value } of visible.slice(0, MOST_NAMES)) {
    label(id == null ? name : `${name} #${id}`, box.slice(0, 2), colours.get(value));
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
  drawPlaces(camera);
  drawObjects();
}

// Teaching replaces these with the hint and the tool by which it starts from the live picture.
export const invitation = { hint: () => "", tool: () => null };

export const watchingScene = {
  active: () => true,
  hint: () => invitation.hint() || (state.status?.source?.name ?? ""),
  tool: () => invitation.tool(),
  picture: livePicture,
  annotate,
};
