// The frames to teach from, kept in step with the server, which holds them and their marks across a reload.
import { fetchImage, pause, request } from "../../api.js";
import { onUpdate, state, update } from "../../state.js";
import { frameDocument, lesson, nameKey, setLesson, teaches } from "./labels.js";

const SAVE_DELAY_SECONDS = 0.2;
let queue = Promise.resolve();
let saveTimer;
let nextMark = 0;
let knownNames = new Map(); // class id → name

export const markId = () => nextMark++;
export const isBusy = () => state.teach?.job?.state === "running";
export const review = () => (isBusy() ? null : state.teach?.review);
export const isServed = () => (state.teach.job?.report?.model_hash ?? state.status.model_hash) === state.status.model_hash;
export const canTeach = () => Boolean(state.teach) && !state.teach.taken && !isBusy() && !state.silent;
export const isLeftBehind = () => !state.teach.yours && state.teach.frames.length > 0;
export const canMark = () => canTeach() && !review() && !isLeftBehind();

// One at a time, so that an answer about the frames is never older than a change to them.
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

async function load({ id, width, height }) {
  const image = await fetchImage(`teach/frames/${id}/image`);
  return { id, width, height, image, name: "", marks: [], chosen: null, complete: new Map(), history: [] };
}

async function restore(held) {
  const frame = await load(held);
  const saved = await request("GET", `teach/frames/${held.id}/marks`);
  frame.name = saved.class ?? "";
  frame.marks = saved.marks.map(({ class: name, ...mark }) => ({ ...mark, name: name ?? "", id: markId(), outline: mark.runs }));
  for (const { name } of frame.marks) frame.complete.set(nameKey(name), false);
  for (const name of saved.complete) frame.complete.set(nameKey(name), true);
  if (saved.good || saved.class || saved.marks.length) setLesson(saved.good ? "good" : saved.class ? "classification" : "segmentation");
  return frame;
}

function whyFramesAreGone(teach) {
  if (teach.run !== state.teach?.run) return "The server was started again, so your pictures and marks are gone.";
  return teach.yours || state.teach.review?.applied ? "" : "Someone else has taken over your pictures, which lay unused.";
}

async function adopt(teach) {
  const frames = [];
  for (const held of teach.yours ? teach.frames : []) {
    frames.push(state.frames.find(({ id }) => id === held.id) ?? (await restore(held)));
  }
  if (frames.length) state.loss = "";
  else if (state.frames.length) state.loss = whyFramesAreGone(teach);
  else if (sessionStorage.framesOfRun && sessionStorage.framesOfRun !== teach.run) state.loss = whyFramesAreGone(teach);
  sessionStorage.framesOfRun = frames.length ? teach.run : "";
  Object.assign(state, { teach, frames, frame: frames.includes(state.frame) ? state.frame : null });
}

// For the routes that answer with the state of teaching.
export const command = (method, path, body) => inTurn(async () => adopt(await request(method, path, body)));

export async function untilIdle() {
  while (isBusy()) await pause(0.1);
}

// `path` is that of a route that puts a picture on the desk. Its answer's `runs` become the frame's `suggested`.
export const addFrame = (path, photo) =>
  inTurn(async () => {
    const held = await request("POST", lesson() === "good" ? `${path}${path.includes("?") ? "&" : "?"}good=true` : path, photo);
    const frame = { ...(await load(held)), suggested: held.runs };
    state.frames.push(frame);
    state.teach.yours = true;
    saveSoon();
    return frame;
  });

export async function removeFrame(frame) {
  const wasOpen = state.frame === frame;
  await command("DELETE", `teach/frames/${frame.id}`);
  if (wasOpen) state.frame = state.frames.at(-1) ?? null;
}

// All frames, because a new class in one changes what the others say about it.
const unsaved = () =>
  isBusy() || review() ? [] : state.frames.filter((frame) => JSON.stringify(frameDocument(frame)) !== frame.saved);

export const save = () =>
  inTurn(async () => {
    clearTimeout(saveTimer);
    try {
      for (const frame of unsaved()) {
        const marks = frameDocument(frame);
        await request("PUT", `teach/frames/${frame.id}/marks`, marks, 15);
        frame.saved = JSON.stringify(marks);
      }
      state.saveProblem = "";
    } catch (error) {
      state.saveProblem = `Your marks are not saved. ${error.message}`;
      throw error;
    }
  });

export function saveSoon() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(() => save().catch(update), 1000 * SAVE_DELAY_SECONDS);
}

addEventListener("beforeunload", (event) => {
  if (unsaved().some((frame) => frame.saved !== undefined || (frame.history.length && teaches(frame)))) event.preventDefault();
});

function followRename(old, name) {
  const follow = (mark) => (nameKey(mark.name) === nameKey(old) ? { ...mark, name } : mark);
  for (const frame of state.frames) {
    frame.name = follow(frame).name;
    frame.marks = frame.marks.map(follow);
    frame.history = frame.history.map((marks) => marks.map(follow));
    if (frame.complete.has(nameKey(old))) frame.complete.set(nameKey(name), frame.complete.get(nameKey(old)));
  }
}

onUpdate(() => {
  const names = new Map(state.status.legend.map(({ id, name }) => [id, name]));
  for (const [id, name] of names) if ((knownNames.get(id) ?? name) !== name) followRename(knownNames.get(id), name);
  knownNames = names;
});

// Asking also tells the server that the page is still open.
export async function followTeaching() {
  for (;;) {
    if (state.status.teach) {
      await inTurn(async () => adopt(await request("GET", "teach", undefined, 15))).catch(() => {}); // the feed tells
      if (state.saveProblem) await save().catch(() => {});
      update();
    } else if (state.teach) {
      Object.assign(state, { teach: null, frames: [], frame: null });
    }
    for (let waits = 0; waits < (isBusy() || !state.teach ? 1 : 10); waits++) await pause(0.1);
  }
}
