// The frames to teach from, kept in step with the server, which holds them and their marks across a reload.
import { fetchImage, pause, request } from "../../api.js";
import { frameDocument, nameKey } from "./labels.js";
import { state, update } from "../../state.js";

const SAVE_DELAY_SECONDS = 0.4;
let queue = Promise.resolve();
let saveTimer;
let nextMark = 0;

export const markId = () => nextMark++;
export const isBusy = () => state.teach?.job?.state === "running";
export const canTeach = () => Boolean(state.teach) && !state.teach.taken && !isBusy() && !state.silent;

// One at a time, so that an answer about the frames is never older than a change to them.
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

async function load({ id, width, height }) {
  const image = await fetchImage(`teach/frames/${id}/image`);
  return { id, width, height, image, name: "", marks: [], chosen: null, complete: new Map(), history: [], found: [] };
}

async function restore(held) {
  const frame = await load(held);
  const saved = await request("GET", `teach/frames/${held.id}/marks`);
  frame.name = saved.class ?? "";
  frame.marks = saved.marks.map(({ class: name, ...mark }) => ({ ...mark, name, id: markId(), outline: mark.runs }));
  for (const { name } of frame.marks) frame.complete.set(nameKey(name), false);
  for (const name of saved.complete) frame.complete.set(nameKey(name), true);
  return frame;
}

async function adopt(teach, takeOver = false) {
  const frames = [];
  for (const held of teach.yours || takeOver ? teach.frames : []) {
    frames.push(state.frames.find(({ id }) => id === held.id) ?? (await restore(held)));
  }
  Object.assign(state, { teach, frames, frame: frames.includes(state.frame) ? state.frame : null });
}

// For the routes that answer with the state of teaching.
export const command = (method, path, body) => inTurn(async () => adopt(await request(method, path, body)));
export const takeOver = () => inTurn(async () => adopt(await request("GET", "teach"), true));

// `source` is a photo, or the number of a moment.
export const addFrame = (source) =>
  inTurn(async () => {
    const held = await (source instanceof Blob
      ? request("POST", "teach/frames", source)
      : request("POST", `teach/frames?moment=${source}`));
    const frame = await load(held);
    frame.name = state.frames.at(-1)?.name ?? "";
    state.frames.push(frame);
    saveSoon();
    return frame;
  });

export async function removeFrame(frame) {
  const wasOpen = state.frame === frame;
  await command("DELETE", `teach/frames/${frame.id}`);
  if (wasOpen) state.frame = state.frames.at(-1) ?? null;
}

// All frames, because a new class in one changes what the others say about it.
export const save = () =>
  inTurn(async () => {
    clearTimeout(saveTimer);
    for (const frame of state.frames) {
      const marks = frameDocument(frame);
      const text = JSON.stringify(marks);
      if (text !== frame.saved) await request("PUT", `teach/frames/${frame.id}/marks`, marks);
      frame.saved = text;
    }
  });

// A failure is not shown here: Teach saves again, and says what is wrong.
export function saveSoon() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(() => save().catch(() => {}), 1000 * SAVE_DELAY_SECONDS);
}

// Asking also tells the server that the teacher is still here.
export async function followTeaching() {
  for (;;) {
    if (state.status?.teach) {
      await inTurn(async () => adopt(await request("GET", "teach", undefined, 15))).catch(() => {}); // the feed tells
      update();
    } else if (state.teach) {
      Object.assign(state, { teach: null, frames: [], frame: null });
    }
    for (let waits = 0; waits < (isBusy() || !state.teach ? 2 : 10); waits++) await pause(0.1);
  }
}
