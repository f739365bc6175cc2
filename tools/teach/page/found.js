// What the model finds in a frame on the desk: the served model, or the step that is under review.
import { request } from "../../api.js";
import { state, update } from "../../state.js";
import { isBusy, review } from "./desk.js";
import { unpack } from "./masks.js";

const LEAST_SHARE = 0.3; // of an outline, for it to take the name of a class that was not under the click
let queue = Promise.resolve();

const version = () => (review() ? `job ${state.teach.job.number}` : state.status.model_hash);

// Fetched one at a time, and again when the model has changed.
export function fetchFound(frame) {
  const wanted = version();
  if (frame.asked?.version !== wanted && !isBusy()) {
    const answer = queue.then(async () => {
      if (!wanted || wanted !== version() || !state.frames.includes(frame)) return;
      const found = await request("GET", `teach/frames/${frame.id}/found`, undefined, 60);
      frame.found = found && { ...found, version: wanted };
      update();
    });
    queue = answer.catch(() => {}); // marking goes on without it
    frame.asked = { version: wanted, answer: queue };
  }
  return frame.asked?.answer;
}

export function found(frame) {
  fetchFound(frame);
  return frame.found?.version === version() ? frame.found : null;
}

// `visit` gets each run's mask value, start and end.
export function forEachLabel({ values = [], lengths }, visit) {
  let start = 0;
  values.forEach((value, run) => visit(value, start, (start += lengths[run])));
}

// The class that the model sees at a point, or else in much of the mask around it.
export function classAt(frame, [x, y], runs) {
  const answer = found(frame);
  if (!answer?.values) return undefined;
  const [place, mask] = [Math.floor(y) * frame.width + Math.floor(x), unpack(runs, frame)];
  const covered = answer.names.map(() => 0);
  let clicked = 0;
  forEachLabel(answer, (value, start, end) => {
    if (start <= place && place < end) clicked = value;
    for (let pixel = start; pixel < end; pixel++) covered[value] += mask[pixel];
  });
  const most = Math.max(...covered.slice(1));
  const area = covered.reduce((sum, count) => sum + count);
  const value = clicked || (most > LEAST_SHARE * area ? covered.indexOf(most, 1) : 0);
  return value ? answer.names[value] : undefined;
}
