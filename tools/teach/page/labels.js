// What the marks say: their classes, their colours, and the document that the server is given for a frame.
import { state } from "../../state.js";

const NEW_COLOURS = [[64, 200, 255], [255, 120, 200], [255, 224, 48], [70, 220, 90], [255, 145, 40], [175, 125, 255]];
const NEGATIVE_COLOUR = [200, 200, 200];

export const nameKey = (name) => name.trim().replace(/\s+/g, " ").normalize().toLowerCase();
export const knownClass = (name) => state.status.legend.find((entry) => nameKey(entry.name) === nameKey(name));
export const allMarks = () => state.frames.flatMap(({ marks }) => marks);
export const marksOf = (frame, name) => frame.marks.filter((mark) => !mark.negative && nameKey(mark.name) === nameKey(name));

// What can be taught, which a model's first step narrows, and what is being taught.
export const lessons = () =>
  ({ segmentation: ["segmentation", "good"], classification: ["classification"] })[state.status.task] ?? ["segmentation", "classification", "good"];
export const lesson = () => (lessons().includes(sessionStorage.lesson) ? sessionStorage.lesson : lessons()[0]);
export const setLesson = (chosen) => (sessionStorage.lesson = chosen);
export const missingGoodParts = () =>
  state.teach.good_parts ? 0 : Math.max(0, state.teach.least_good_parts - state.frames.length);

export function distinct(names) {
  const spellings = new Map(names.map((name) => [nameKey(name), name.trim()]));
  return [...spellings.values()].filter(Boolean);
}

export const taughtNames = () =>
  distinct(lesson() === "segmentation" ? allMarks().map(({ name }) => name) : state.frames.map(({ name }) => name));

export function markColour({ name, negative }) {
  if (negative) return NEGATIVE_COLOUR;
  const newKeys = taughtNames().filter((each) => !knownClass(each)).map(nameKey);
  const place = state.status.legend.length + (name.trim() ? newKeys.indexOf(nameKey(name)) : newKeys.length);
  return knownClass(name)?.colour ?? NEW_COLOURS[place % NEW_COLOURS.length];
}

// The classes of which the teacher is asked whether all is marked. An unmarked frame can rule out any class.
export const askedNames = (frame) =>
  distinct([...taughtNames(), ...(frame.marks.length ? [] : state.status.legend.map(({ name }) => name))]);

// Whoever corrects a known class marks only its mistakes, so only a new class counts as all marked unasked.
export const isComplete = (frame, name) =>
  frame.complete.get(nameKey(name)) ?? (!knownClass(name) && marksOf(frame, name).length > 0);

export function frameDocument(frame) {
  if (lesson() === "good") return { good: true };
  if (lesson() === "classification") return { class: frame.name.trim() || null };
  return {
    marks: frame.marks.map(({ name, runs, negative, whole, clicks, box }) => ({ class: name.trim() || null, runs, negative, whole, clicks, box })),
    complete: askedNames(frame).filter((name) => isComplete(frame, name)),
  };
}

export function teaches(frame) {
  if (lesson() === "good") return true;
  if (lesson() === "classification") return Boolean(frame.name.trim());
  return frame.marks.length > 0 || askedNames(frame).some((name) => isComplete(frame, name));
}
