// Zones, lines and the known length on the picture, and the card of their totals.
import { element, setText, show, syncRows } from "./dom.js";
import { duration, listCounts, renderFigures, short, sum, whole } from "./figures.js";
import { label, path } from "./ink.js";
import { chosenCamera, isLive, onUpdate, state } from "./state.js";
import { distance, scale } from "./viewport.js";

const ARROW_LENGTH = 34; // in the stage's pixels
const SCALE_COLOUR = "#7fe3d4";

// Points beside the middle of a segment: so many arrow lengths forward of it, and along it.
function beside([from, to]) {
  const unit = ARROW_LENGTH / scale() / (distance(from, to) || 1);
  const [alongX, alongY] = [(to[0] - from[0]) * unit, (to[1] - from[1]) * unit];
  return (forward, along, [x, y] = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2]) => [
    x + forward * alongY + along * alongX,
    y - forward * alongX + along * alongY,
  ];
}

// White with a dark rim, which shows on any scene.
function stroke(points, style) {
  path(points, "#0008", { ...style, width: style.width + 2, fill: null });
  path(points, "#fff", style);
}

// A copy of the shapes, in the pixels of a picture that may have another size than they were drawn on.
export function fitted({ zones, lines, scale: known, frame }, { width, height }) {
  const [across, down] = frame ? [width / frame[0], height / frame[1]] : [1, 1];
  const fit = (shape) => ({ ...structuredClone(shape), points: shape.points.map(([x, y]) => [x * across, y * down].map((side) => Number(side.toFixed(2)))) });
  const sameProportions = Math.abs(across / down - 1) < 0.01;
  return { zones: zones.map(fit), lines: lines.map(fit), scale: known && sameProportions ? fit(known) : null, across, down };
}

export function drawPlaces({ zones, lines }) {
  for (const { points } of zones) stroke(points, { closed: true, fill: "#ffffff14", width: 1.5 });
  for (const { points } of lines) {
    const at = beside(points); // the arrow points the way that counts as forward
    stroke(points, { width: 2.5 });
    stroke([at(0, 0), at(1, 0), at(0.7, 0.22), at(1, 0), at(0.7, -0.22)], { width: 2 });
  }
  for (const { name, points } of [...zones, ...lines]) label(name, points[0], "#fff");
}

export function drawScale({ points, mm }) {
  const at = beside(points);
  path(points, SCALE_COLOUR);
  for (const end of points) path([at(0.4, 0, end), at(-0.4, 0, end)], SCALE_COLOUR);
  label(mm ? `${short(mm)} mm` : "? mm", at(0, 0), SCALE_COLOUR);
}

function figure(title, counts) {
  const several = Object.keys(counts ?? {}).length > 1;
  return { title, value: counts ? whole(sum(counts)) : "–", detail: several ? listCounts(counts, "\n") : "" };
}

// The totals come with the status, so they stay while the camera is down.
function describePlaces({ zones, lines }, now) {
  const ofZone = ({ name, entries, seconds }) => [
    figure("Inside", now?.find((zone) => zone.name === name)?.counts),
    figure("Entered", entries),
    { title: "Mean stay", value: sum(entries) ? duration(sum(seconds) / sum(entries)) : "–" },
  ];
  const ofLine = ({ forward, backward }) => [figure("With the arrow", forward), figure("Against it", backward)];
  return [
    ...zones.map((zone) => ({ key: `zone ${zone.name}`, name: zone.name, figures: ofZone(zone) })),
    ...lines.map((line) => ({ key: `line ${line.name}`, name: line.name, figures: ofLine(line) })),
  ];
}

onUpdate(() => {
  const camera = chosenCamera();
  const drawn = camera?.zones.length || camera?.lines.length;
  show("places", camera && (drawn || state.status.task === "segmentation") && !state.frame && !state.draft);
  if (!camera) return;
  const counting = isLive() && camera.state === "live";
  syncRows(element("place-counts"), describePlaces(camera.totals, counting ? state.shown.picture.zones : null), {
    template: "place-count",
    key: ({ key }) => key,
    render(row, { name, figures }) {
      setText(row.querySelector(".name"), name);
      renderFigures(row.querySelector("dl"), figures);
    },
  });
  element("place-counts").classList.toggle("stale", !counting);
  setText(element("doubts"), camera.doubts.length ? ["These counts may be wrong.", ...camera.doubts].join("\n") : "");
  const unsaved = camera.zones_file ? "" : "These could not be saved, and last only until the server stops.";
  const note = counting ? unsaved : "Not live. Nothing is being counted.";
  setText(element("places-note"), drawn ? note : "A zone counts what is inside it, and a line what crosses it.");
  setText(element("edit-places"), drawn ? "Edit" : "Draw");
});
