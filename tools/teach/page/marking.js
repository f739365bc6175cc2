// The tools that make and mend marks. A mark is never changed in place, so that Undo can keep the old ones.
import { request } from "../../api.js";
import { markId, saveSoon } from "./desk.js";
import { element } from "../../dom.js";
import { classAt, fetchFound } from "./found.js";
import { allMarks } from "./labels.js";
import { area, contains, isEmpty, withChange, withStroke } from "./masks.js";
import { action, state } from "../../state.js";
import { scale } from "../../viewport.js";

const UNDO_STEPS = 50;
const SMALLEST_BOX = 3; // pixels
const MOST_PIECES = 10; // that an object may have, each as large as the one that the model found
let outlines = Promise.resolve();

// What is under way: clicks that wait for their outline, a box or a stroke being dragged.
export const pending = { clicks: [], box: null, stroke: null };
export const outlinesDone = () => outlines;
export const chosenMark = (frame) => frame.marks.find(({ id }) => id === frame.chosen);

export function setMarks(frame, marks) {
  frame.history = [...frame.history, frame.marks].slice(-UNDO_STEPS);
  frame.marks = marks.filter(({ runs }) => !isEmpty(runs));
  saveSoon();
}

export function undo(frame) {
  frame.marks = frame.history.pop() ?? frame.marks;
  frame.chosen = (chosenMark(frame) ?? frame.marks.at(-1))?.id;
  saveSoon();
}

function put(frame, mark) {
  const isNew = !frame.marks.some(({ id }) => id === mark.id);
  setMarks(frame, isNew ? [...frame.marks, mark] : frame.marks.map((old) => (old.id === mark.id ? mark : old)));
  frame.chosen = mark.id;
  if (isNew) frame.toName = mark.id;
}

// It takes the class that the model sees there, as a correction needs, or else the last one that was used.
function newMark(frame, point, runs) {
  const seen = classAt(frame, point, runs);
  const name = seen ?? (frame.marks.at(-1) ?? allMarks().at(-1))?.name ?? "";
  return { id: markId(), name, found: seen, negative: false, whole: false, clicks: [], box: null, runs, outline: [] };
}

export const markPlace = (frame, runs, facts) => put(frame, { ...newMark(frame, [0, 0], runs), ...facts });

// Outlines are made in the order of their clicks, since each may correct the one before.
function inOrder(point, work) {
  pending.clicks.push(point);
  const result = outlines.then(work).finally(() => pending.clicks.shift());
  outlines = result.catch(() => {});
  return result;
}

const fetchOutline = async (frame, pointing) => (await request("POST", `teach/frames/${frame.id}/outline`, pointing)).runs;

export const outlineNew = (frame, point, box = null, facts = {}) =>
  inOrder(point, async () => {
    const pointing = { clicks: box ? [] : [[...point, true]], box };
    const [runs] = await Promise.all([fetchOutline(frame, pointing), fetchFound(frame)]);
    if (isEmpty(runs)) throw new Error("No object was found there. Drag a box around it, or use the brush.");
    put(frame, { ...newMark(frame, point, runs), ...pointing, outline: runs, whole: true, ...facts });
  });

// What a model points to is often a piece of an object. A click finds all of it, or on a plain surface far too much.
export async function outlineAround(frame, box, facts, point = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]) {
  const clicked = area(await inOrder(point, () => fetchOutline(frame, { clicks: [[...point, true]] })));
  const boxed = (box[2] - box[0]) * (box[3] - box[1]);
  const isObject = clicked > boxed / 2 && clicked < Math.min(MOST_PIECES * boxed, (frame.width * frame.height) / 3);
  return outlineNew(frame, point, isObject ? null : box, facts);
}

const refine = (frame, point, inside) =>
  inOrder(point, async () => {
    const mark = chosenMark(frame);
    if (!mark) throw new Error("Choose the mark to mend first: click it with New object, or in the list.");
    const isPainted = !mark.box && !mark.clicks.length;
    const clicks = [...mark.clicks, [...point, inside || isPainted]];
    const outline = await fetchOutline(frame, { clicks, box: mark.box });
    const current = frame.marks.find(({ id }) => id === mark.id); // it may have been named or removed meanwhile
    if (!current) return;
    if (isPainted && !inside) put(frame, { ...current, runs: withChange(current.runs, outline, [], frame) });
    else put(frame, { ...current, clicks, outline, runs: withChange(current.runs, mark.outline, outline, frame) });
  });

function pointAt(frame, point, { shiftKey, altKey, button, key }) {
  if (key && pending.clicks.length && !shiftKey && !altKey) return; // the Enter after a name that was typed too early
  if (shiftKey || altKey || button === 2) return refine(frame, point, shiftKey);
  const hit = frame.marks.findLast(({ runs }) => contains(runs, point, frame));
  if (!hit) return outlineNew(frame, point);
  frame.chosen = hit.id;
}

function dragBox(frame, start) {
  return {
    move: (point) => (pending.box = [start, point]),
    cancel: () => (pending.box = null),
    end: action(() => {
      const end = pending.box?.[1] ?? start;
      const [low, high] = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => pick(start[axis], end[axis])));
      pending.box = null;
      if (high.some((edge, axis) => edge - low[axis] < SMALLEST_BOX)) return;
      return outlineNew(frame, low.map((edge, axis) => (edge + high[axis]) / 2), [...low, ...high]);
    }),
  };
}

function dragStroke(frame, start, value) {
  const stroke = { points: [start], radius: Math.max(1, element("brush-size").value / scale()), value };
  pending.stroke = stroke;
  return {
    move: (point) => stroke.points.push(point),
    cancel: () => (pending.stroke = null),
    end: action(() => {
      pending.stroke = null;
      const painted = (mark) => ({ ...mark, runs: withStroke(mark.runs, stroke.points, stroke.radius, value, frame) });
      const mark = chosenMark(frame);
      if (mark) put(frame, painted(mark));
      else if (value) put(frame, newMark(frame, start, painted({ runs: [] }).runs));
      else setMarks(frame, frame.marks.map(painted));
    }),
  };
}

const brush = (value) => ({
  tap: (point) => dragStroke(state.frame, point, value).end(),
  drag: (start) => dragStroke(state.frame, start, value),
});

export const TOOLS = {
  object: { tap: action((point, event) => pointAt(state.frame, point, event)), drag: (start) => dragBox(state.frame, start) },
  add: { tap: action((point) => refine(state.frame, point, true)) },
  subtract: { tap: action((point) => refine(state.frame, point, false)) },
  brush: brush(1),
  eraser: brush(0),
  move: null,
};
