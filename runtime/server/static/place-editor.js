// Drawing zones, lines and a known length over the live picture.
import { element, setText, setValue, show, syncRows } from "./dom.js";
import { canClose, finishSketch } from "./draft.js";
import { short } from "./figures.js";
import { dot, path } from "./ink.js";
import { drawPlaces, drawScale } from "./places.js";
import { renderClassChips } from "./rule-editor.js";
import { action, onUpdate, state } from "./state.js";
import { distance, scale } from "./viewport.js";
import { livePicture } from "./watching.js";

const REACH = 22; // how near a corner must be hit, in the stage's pixels

const sketch = () => state.draft?.sketch; // the unfinished shape: {kind: "zone", "line" or "length", points}
const shapes = () => [...state.draft.zones, ...state.draft.lines];
const corners = () => [...shapes(), state.draft.scale].flatMap((shape) => shape?.points ?? []);
const isNear = (a, b) => distance(a, b) * scale() < REACH;
const nearestCorner = (point) =>
  corners().filter((corner) => isNear(corner, point)).sort((a, b) => distance(a, point) - distance(b, point))[0];
const rounded = (point) => point.map(Math.round);

function addPoint(point) {
  const { kind, points } = sketch();
  if (canClose() && (isNear(point, points[0]) || isNear(point, points.at(-1)))) return finishSketch();
  if (!points.some((other) => isNear(point, other))) points.push(rounded(point));
  if (kind !== "zone" && points.length === 2) finishSketch();
}

// From nothing, a drag draws a whole line, or a rectangle as a zone.
function dragSketch(start, drawn) {
  const [x, y] = rounded(start);
  return {
    move(point) {
      const [u, v] = rounded(point);
      drawn.points = drawn.kind === "zone" ? [[x, y], [u, y], [u, v], [x, v]] : [[x, y], [u, v]];
    },
    end: () => drawn.points.length && finishSketch(),
    cancel: () => (drawn.points = []),
  };
}

const tool = {
  tap: action((point) => sketch() && addPoint(point)),
  grabs: (point) => Boolean(sketch() ? !sketch().points.length : nearestCorner(point)),
  drag(start) {
    if (!tool.grabs(start)) return null;
    const corner = nearestCorner(start);
    return sketch() ? dragSketch(start, sketch()) : { move: (point) => Object.assign(corner, rounded(point)) };
  },
};

function hint() {
  if (sketch()?.kind === "line") return "Drag across the path, or click the line's two ends. Crossings count both ways.";
  if (sketch()?.kind === "length") return "Drag along something whose length you know, at the parts' height. Longer is more exact.";
  if (canClose()) return "Click more corners, or the first one again to close the zone.";
  if (sketch()) return "Click the zone's corners one by one, or drag a rectangle.";
  return "Add a zone, a line or a rule, or drag a corner. Then save.";
}

function annotate() {
  drawPlaces(state.draft);
  if (state.draft.scale) drawScale(state.draft.scale);
  if (sketch()) path(sketch().points, "#6cb4ff", { width: 3 });
  for (const point of [...corners(), ...(sketch()?.points ?? [])]) dot(point, "#6cb4ff", 6);
}

// The draft keeps its own pixels, should the camera's size change meanwhile.
const picture = () => state.shown && { ...livePicture(), width: state.draft.frame[0], height: state.draft.frame[1] };

export const placesScene = { active: () => state.draft, hint, tool: () => tool, picture, annotate };

const onClick = (id, work) => element(id).addEventListener("click", action(work));
for (const [id, kind] of [["new-zone", "zone"], ["new-line", "line"], ["new-scale", "length"]]) {
  onClick(id, () => {
    state.draft.sketch = sketch()?.kind === kind ? null : { kind, points: [] };
    element("stage").scrollIntoView({ block: "nearest" });
  });
  onUpdate(() => (element(id).ariaPressed = sketch()?.kind === kind));
}
onClick("finish-zone", finishSketch);
onClick("drop-sketch", () => Object.assign(state.draft, { sketch: null, problem: "" }));
onClick("remove-scale", () => (state.draft.scale = null));
element("scale-mm").addEventListener("input", action(({ target }) => (state.draft.scale.mm = target.valueAsNumber)));

function createRow(row, shape) {
  const { lines, zones } = state.draft;
  const list = lines.includes(shape) ? lines : zones;
  const on = (selector, event, work) => row.querySelector(selector).addEventListener(event, action(work));
  on("input", "input", ({ target }) => (shape.name = target.value));
  on(".flip", "click", () => shape.points.reverse());
  on(".remove", "click", () => list.splice(list.indexOf(shape), 1));
  on(".centre", "change", ({ target }) => (shape.anchor = target.checked ? "centre" : "bottom"));
  on(".trigger", "change", ({ target }) => (shape.trigger = target.checked));
  row.querySelector(".flip").hidden = list !== lines;
  row.querySelector(".trigger").parentElement.hidden = list === lines;
}

function renderRow(row, shape) {
  const by = shape.anchor === "centre" ? "by the centre" : "by the bottom edge";
  setValue(row.querySelector("input"), shape.name);
  setText(row.querySelector("summary"), `Counts ${shape.classes.join(", ") || "all"} ${by}${shape.trigger ? ", and triggers" : ""}`);
  renderClassChips(row.querySelector(".chips"), shape);
  row.querySelector(".centre").checked = shape.anchor === "centre";
  row.querySelector(".trigger").checked = Boolean(shape.trigger);
}

onUpdate(() => {
  syncRows(element("place-drafts"), state.draft ? shapes() : [], { template: "place-draft", create: createRow, render: renderRow });
  show("finish-zone", canClose());
  if (!state.draft) return;
  const known = state.draft.scale;
  show("drop-sketch", sketch()?.points.length);
  for (const id of ["new-zone", "new-line"]) show(id, !sketch()?.points.length);
  show("scale-draft", known);
  if (known?.mm > 0 && element("scale-mm").valueAsNumber !== known.mm) element("scale-mm").value = known.mm;
  const pixel = known?.mm > 0 && `One pixel is ${short(known.mm / distance(...known.points))} mm.`;
  setText(element("scale-note"), pixel || "With a known length, sizes and rules can be in millimetres.");
});
