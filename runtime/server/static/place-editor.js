// Drawing zones and lines over the live picture. Nothing changes on the server until they are saved.
import { forCamera, request } from "./api.js";
import { element, setText, setValue, show, syncRows } from "./dom.js";
import { dot, path } from "./ink.js";
import { drawPlaces } from "./places.js";
import { action, chosenCamera, onUpdate, state, update } from "./state.js";
import { distance, scale } from "./viewport.js";
import { livePicture } from "./watching.js";

const REACH = 16; // how near a corner must be hit, in the stage's pixels
let sketch = null; // the unfinished shape: {kind: "zones" or "lines", points}

const shapes = () => [...state.draft.zones, ...state.draft.lines];
const isNear = (a, b) => distance(a, b) * scale() < REACH;
const rounded = (point) => point.map(Math.round);
const canClose = () => sketch?.kind === "zones" && sketch.points.length >= 3;

function finishSketch() {
  const word = sketch.kind === "zones" ? "Zone" : "Line";
  let number = 1;
  while (shapes().some(({ name }) => name === `${word} ${number}`)) number++;
  state.draft[sketch.kind].push({ name: `${word} ${number}`, points: sketch.points });
  sketch = null;
}

function addPoint(point) {
  const { kind, points } = sketch;
  if (canClose() && (isNear(point, points[0]) || isNear(point, points.at(-1)))) return finishSketch();
  if (!points.some((other) => isNear(point, other))) points.push(rounded(point));
  if (kind === "lines" && points.length === 2) finishSketch();
}

// From nothing, a drag draws a whole line, or a rectangle as a zone.
function dragSketch(start) {
  const [x, y] = rounded(start);
  const cancel = () => sketch && (sketch.points = []);
  return {
    move(point) {
      const [u, v] = rounded(point);
      sketch.points = sketch.kind === "lines" ? [[x, y], [u, v]] : [[x, y], [u, y], [u, v], [x, v]];
    },
    end: () => (sketch.points.length ? finishSketch() : cancel()),
    cancel,
  };
}

const tool = {
  tap: action((point) => sketch && addPoint(point)),
  drag(start) {
    if (sketch) return sketch.points.length ? null : dragSketch(start);
    const corner = shapes().flatMap(({ points }) => points).find((point) => isNear(point, start));
    return corner && { move: (point) => Object.assign(corner, rounded(point)) };
  },
};

function hint() {
  if (sketch?.kind === "lines") return "Drag across the path, or click the line's two ends. Crossings count both ways.";
  if (canClose()) return "Click more corners, or the first one again to close the zone.";
  if (sketch) return "Click the zone's corners one by one, or drag a rectangle.";
  return "Add a zone or a line, or drag a corner. An object counts where its bottom edge is. Then save.";
}

function annotate() {
  drawPlaces(state.draft);
  if (sketch) path(sketch.points, "#6cb4ff", { width: 3 });
  for (const { points } of [...shapes(), ...(sketch ? [sketch] : [])]) points.forEach((point) => dot(point, "#6cb4ff", 7));
}

export const placesScene = { active: () => state.draft, hint, tool: () => tool, picture: livePicture, annotate };

const onClick = (id, work) => element(id).addEventListener("click", action(work));
onClick("edit-places", () => {
  const { zones, lines } = chosenCamera();
  state.draft = structuredClone({ zones, lines });
});
onClick("new-zone", () => (sketch = { kind: "zones", points: [] }));
onClick("new-line", () => (sketch = { kind: "lines", points: [] }));
onClick("finish-zone", finishSketch);
onClick("cancel-places", () => (state.draft = sketch = null));
onClick("save-places", async () => {
  if (canClose()) finishSketch();
  const { zones, lines } = await request("PUT", `zones?${forCamera(state.camera)}`, state.draft);
  Object.assign(chosenCamera(), { zones, lines });
  state.draft = sketch = null;
});

function createRow(row, shape) {
  const { lines, zones } = state.draft;
  const list = lines.includes(shape) ? lines : zones;
  row.querySelector("input").addEventListener("input", ({ target }) => {
    shape.name = target.value;
    update();
  });
  row.querySelector(".flip").hidden = list !== lines;
  row.querySelector(".flip").addEventListener("click", action(() => shape.points.reverse()));
  row.querySelector(".remove").addEventListener("click", action(() => list.splice(list.indexOf(shape), 1)));
}

onUpdate(() => {
  const camera = chosenCamera();
  const count = (camera?.zones?.length ?? 0) + (camera?.lines?.length ?? 0);
  show("place-editor", state.draft);
  show("edit-places", !state.draft);
  show("finish-zone", canClose());
  for (const id of ["new-zone", "new-line"]) show(id, !canClose());
  element("new-zone").ariaPressed = sketch?.kind === "zones";
  element("new-line").ariaPressed = sketch?.kind === "lines";
  element("edit-places").disabled = !state.shown;
  setText(element("edit-places"), count ? "Edit" : "Draw");
  const fleeting = "These last until the server stops. Start it with --zones FILE to keep them.";
  const empty = "A zone counts what is inside it, and a line what crosses it.";
  setText(element("places-note"), count ? (camera.zones_file ? "" : fleeting) : empty);
  syncRows(element("place-drafts"), state.draft ? shapes() : [], {
    template: "place-draft",
    create: createRow,
    render: (row, shape) => setValue(row.querySelector("input"), shape.name),
  });
});
