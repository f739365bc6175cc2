// Zones and lines, on the picture and as a list of their counts.
import { element, setText, show, syncRows } from "./dom.js";
import { label, path } from "./ink.js";
import { listCounts } from "./legend.js";
import { chosenCamera, isLive, onUpdate, state } from "./state.js";
import { distance, scale } from "./viewport.js";

const ARROW_LENGTH = 34; // in the stage's pixels

// It points the way that counts as forward.
function drawArrow([from, to]) {
  const unit = ARROW_LENGTH / scale() / (distance(from, to) || 1);
  const [alongX, alongY] = [(to[0] - from[0]) * unit, (to[1] - from[1]) * unit];
  const at = (forward, along) => [
    (from[0] + to[0]) / 2 + forward * alongY + along * alongX,
    (from[1] + to[1]) / 2 - forward * alongX + along * alongY,
  ];
  path([at(0, 0), at(1, 0), at(0.7, 0.22), at(1, 0), at(0.7, -0.22)], "#fff");
}

export function drawPlaces({ zones = [], lines = [] }) {
  for (const { points } of zones) path(points, "#fff", { closed: true, fill: "#ffffff18" });
  for (const { points } of lines) {
    path(points, "#fff", { width: 3 });
    drawArrow(points);
  }
  for (const { name, points } of [...zones, ...lines]) label(name, points[0], "#fff");
}

function describePlaces({ zones = [], lines = [] }) {
  const counted = (counts) => listCounts(counts) || "none";
  return [
    ...zones.map(({ name, counts, entries }) => [name, `Inside: ${counted(counts)}\nEntered: ${counted(entries)}`]),
    ...lines.map(({ name, forward, backward }) => [name, `With the arrow: ${counted(forward)}\nAgainst it: ${counted(backward)}`]),
  ];
}

onUpdate(() => {
  const { status, shown, frame, draft } = state;
  show("places", chosenCamera() && status.task === "segmentation" && !frame);
  syncRows(element("place-counts"), isLive() && !draft ? describePlaces(shown.picture) : [], {
    template: "place-count",
    key: ([name]) => name,
    render(row, [name, text]) {
      setText(row.querySelector(".name"), name);
      setText(row.querySelector("span"), text);
    },
  });
});
