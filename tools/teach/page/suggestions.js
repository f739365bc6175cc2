// The camera's questions: recent places that it found unfamiliar or was unsure of. One click answers, and teaches.
import { fetchImage, pause, request } from "../../api.js";
import { element, setText, show, syncRows } from "../../dom.js";
import { action, onUpdate, state, update } from "../../state.js";
import { open } from "./capture.js";
import { addFrame, canMark, command } from "./desk.js";
import { setLesson } from "./labels.js";
import { markPlace, outlineAround, outlineNew } from "./marking.js";
import { innerPoint } from "./masks.js";
import { DOUBT } from "./result.js";
import { teach } from "./teach-panel.js";
import { drawFitted } from "./thumbnails.js";
import { hasOutlines } from "./toolbar.js";

const POLL_SECONDS = 2;
const CALM_SECONDS = 0.8; // after the list has changed, a click may have been meant for what was there before
const MOST_NAMES = 4;
const CONTEXT = 1.6; // a thumbnail's side, for each of its place's
let suggestions = [];
let changedAt = 0;
let answering = false;

const isShown = () => canMark() && !state.frames.length && !state.draft && !answering;
const corners = ([x, y, width, height], scale) => [x, y, x + width, y + height].map((value) => value * scale);

async function take(suggestion, lesson) {
  setLesson(lesson);
  const frame = await addFrame(`teach/suggestions/${suggestion.id}/take`);
  if (lesson !== "good") open(frame);
  return frame;
}

// Without a name, the mark waits for one.
async function markAs(suggestion, name, negative = false) {
  const frame = await take(suggestion, state.status.task);
  if (!suggestion.box) frame.name = name;
  else if (negative || !hasOutlines()) markPlace(frame, frame.suggested, { name, negative });
  else {
    const limits = [frame.width, frame.height];
    const box = corners(suggestion.box, frame.width / suggestion.width).map((value, side) => Math.min(value, limits[side % 2]));
    const point = innerPoint(frame.suggested, frame);
    await (suggestion.kind === "unsure" ? outlineAround(frame, box, { name }, point) : outlineNew(frame, point, box, { name }));
  }
  if (name) await teach();
}

async function acceptAsGood(suggestion) {
  await take(suggestion, "good");
  await teach();
}

function answers(suggestion) {
  const { kind, class: guess, box } = suggestion;
  const names = state.status.legend.map(({ name }) => name).slice(-MOST_NAMES);
  const asked = kind === "unsure";
  return [
    asked && ["Yes", () => markAs(suggestion, guess)],
    asked && box && ["No", () => markAs(suggestion, guess, true)],
    !asked && state.teach.good_parts > 0 && ["It is fine", () => acceptAsGood(suggestion)],
    ...(asked ? [] : names.map((name) => [`“${name}”`, () => markAs(suggestion, name)])),
    [asked ? "Other…" : "Name it…", () => markAs(suggestion, "")],
    ["Skip", () => command("DELETE", `teach/suggestions/${suggestion.id}`)],
  ].filter(Boolean);
}

const answer = (suggestion, work) =>
  action(async () => {
    answering = true;
    suggestions = suggestions.filter((other) => other !== suggestion);
    changedAt = performance.now();
    await work().finally(() => (answering = false));
  });

async function drawPlace(canvas, { id, box, width }) {
  const image = await fetchImage(`teach/suggestions/${id}/image`);
  if (!box) return drawFitted(canvas, [image]);
  const place = corners(box, image.width / width);
  const side = Math.max(CONTEXT * (place[2] - place[0]), CONTEXT * (place[3] - place[1]), Math.min(image.width, image.height) / 3);
  const [x, y] = [(place[0] + place[2] - side) / 2, (place[1] + place[3] - side) / 2];
  drawFitted(canvas, [image], { part: [x, y, x + side, y + side], boxes: [place], colour: DOUBT });
}

function renderSuggestion(row, suggestion) {
  const where = state.status.cameras.length > 1 ? ` (${suggestion.camera})` : "";
  setText(row.querySelector("p"), (suggestion.kind === "unsure" ? `Is this “${suggestion.class}”?` : "Unfamiliar. What is it?") + where);
  syncRows(row.querySelector(".answers"), answers(suggestion), {
    template: "suggested-answer",
    key: ([text]) => text,
    render(button, [text, work]) {
      setText(button, text);
      button.onclick = answer(suggestion, work);
      button.disabled = !row.drawn || performance.now() - changedAt < 1000 * CALM_SECONDS;
    },
  });
}

onUpdate(() => {
  show("asking", isShown() && suggestions.length);
  syncRows(element("suggestions"), isShown() ? suggestions : [], {
    template: "suggestion",
    key: ({ id }) => id,
    create(row, id) {
      const suggestion = suggestions.find((each) => each.id === id);
      drawPlace(row.querySelector("canvas"), suggestion).then(() => (row.drawn = true), () => {});
    },
    render: renderSuggestion,
  });
});

export async function followSuggestions() {
  for (; ; await pause(POLL_SECONDS)) {
    if (!isShown()) suggestions = []; // the coming step may settle them
    if (!isShown() || document.hidden) continue;
    const fresh = (await request("GET", "teach/suggestions", undefined, 30).catch(() => null))?.suggestions ?? [];
    if (String(fresh.map(({ id }) => id)) !== String(suggestions.map(({ id }) => id))) changedAt = performance.now();
    suggestions = fresh;
    update();
  }
}
