// Getting pictures to teach from: freezing the live one, stepping back from it, and photos.
import { fetchImage, forCamera, request } from "../../api.js";
import { addFrame, canMark, command, isBusy, removeFrame, review } from "./desk.js";
import { element, setText, show } from "../../dom.js";
import { lesson, teaches } from "./labels.js";
import { outlineNew } from "./marking.js";
import { action, chosenCamera, onUpdate, state, update } from "../../state.js";
import { hasOutlines, resetTool } from "./toolbar.js";

const slider = element("moment");
let moments = []; // of the last freeze, in seconds from the picture that was shown
let momentOf = new WeakMap(); // frame → its moment
let freezing = false;

const canFreeze = () => canMark() && state.shown && !state.frame && !state.draft && !freezing;

// A frame is the camera's region alone, and may be scaled down.
function fromLivePicture(frame, picture) {
  const [left, top, width] = chosenCamera().roi ?? [0, 0, picture.width];
  return ([x, y]) => [((x - left) * frame.width) / width, ((y - top) * frame.width) / width];
}

const holdMoments = ({ picture }) => request("POST", `teach/freeze?${forCamera(state.camera)}`, { time: picture.time });
const addMoment = (moment) => addFrame(`teach/frames?moment=${moment}`);

export async function addGoodPicture() {
  state.frame = null;
  return addMoment((await holdMoments(state.shown)).shown);
}

async function freeze(point) {
  const { shown } = state;
  let frame;
  freezing = true;
  try {
    const held = await holdMoments(shown);
    frame = await addMoment(held.shown);
    moments = held.moments;
    momentOf = new WeakMap([[frame, held.shown]]);
    Object.assign(slider, { max: moments.length - 1, value: held.shown });
  } finally {
    freezing = false;
  }
  const toFrame = fromLivePicture(frame, shown.picture);
  open(frame);
  if (!point || lesson() !== "segmentation" || !hasOutlines()) return;
  const [x, y] = toFrame(point);
  const outlined = x >= 0 && x < frame.width && y >= 0 && y < frame.height && outlineNew(frame, [x, y]);
  update();
  await outlined;
}

export function open(frame) {
  state.frame = frame;
  if (momentOf.has(frame)) slider.value = momentOf.get(frame);
  resetTool();
}

let previewing = false;

async function preview() {
  const { frame } = state;
  if (previewing) return;
  previewing = true;
  try {
    for (let fetched = null; fetched !== slider.value; update()) {
      fetched = slider.value;
      const image = await fetchImage(`teach/moments/${fetched}`);
      if (state.frame === frame && Number(slider.value) !== momentOf.get(frame)) frame.preview = image;
    }
  } finally {
    previewing = false;
  }
}

let settling = Promise.resolve();

// A frame that has marks stays, and the new moment joins it. One without is replaced.
async function settleOnMoment() {
  const [old, moment] = [state.frame, Number(slider.value)];
  if (!old) return;
  try {
    if (moment === momentOf.get(old)) return;
    state.frame = state.frames.find((frame) => momentOf.get(frame) === moment) ?? (await addMoment(moment));
    momentOf.set(state.frame, moment);
    if (!teaches(old)) await removeFrame(old);
  } finally {
    old.preview = null;
  }
}

async function addPhotos(files) {
  if (review()) throw new Error("First say what is to become of the last step.");
  const failures = [];
  let first;
  for (const file of files) {
    try {
      const frame = await addFrame("teach/frames", file);
      first ??= frame;
      if (lesson() !== "good" || !state.shown) open(first);
      update();
    } catch (error) {
      failures.push(`${file.name}: ${error.message}`);
    }
  }
  if (failures.length) throw new Error(failures.slice(0, 3).join("\n") + (failures.length > 3 ? "\n…" : ""));
}

export const invitationToTeach = {
  tool: () => (canFreeze() ? { tap: action(lesson() === "good" ? addGoodPicture : freeze) } : null),
  hint() {
    if (isBusy()) return "The model is being changed. The camera keeps running meanwhile.";
    if (review()) return state.shown?.picture.model_hash === state.teach.job.report?.model_hash ? "This is the result, live. Keep it, or take it back." : "";
    if (!canFreeze()) return freezing ? "Freezing…" : "";
    if (lesson() === "good") return "Put a good part in view, and click the picture to add it.";
    if (lesson() === "classification") return "Click the picture to freeze it, and then name it.";
    if (!hasOutlines()) return "Click the picture to freeze it, and then paint over an object.";
    if (state.frames.length) return "Click an object to add another picture, or press Teach.";
    return state.status.step ? "Click an object to teach it, or a mistake to correct it." : "Click an object in the picture to teach it.";
  },
};

element("freeze").addEventListener("click", action(() => freeze()));
element("resume").addEventListener("click", action(async () => {
  const { frame } = state;
  state.frame = null;
  if (!canMark() || !momentOf.has(frame) || teaches(frame) || frame.history.length) return;
  await (state.frames.length > 1 ? removeFrame(frame) : command("DELETE", "teach/frames")); // which frees the desk
}));
element("add-photos").addEventListener("click", () => element("photos").click());
element("photos").addEventListener("change", action(({ target }) => {
  const files = [...target.files];
  target.value = "";
  return addPhotos(files);
}));
slider.addEventListener("input", action(preview));
slider.addEventListener("change", action(() => (settling = settling.catch(() => {}).then(settleOnMoment))));
document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (key === "f" && !ctrlKey && !metaKey && !target.matches("input, select") && !element("freeze").hidden && canFreeze()) action(freeze)();
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!state.teach) return;
    event.preventDefault(); // or the browser would leave the page for the photo
    element("stage").classList.toggle("dropping", kind === "dragover");
    if (kind === "drop") action(addPhotos)([...event.dataTransfer.files]);
  });
}

onUpdate(() => {
  const { frame, status } = state;
  show("resume", frame && status.source);
  show("freeze", !frame && status.source && lesson() !== "good");
  element("freeze").disabled = !canFreeze();
  element("freeze").classList.toggle("primary", !state.frames.length);
  show("rewind", frame && canMark() && momentOf.has(frame) && moments.length > 1);
  const seconds = moments[slider.value] ?? 0;
  setText(element("moment-time"), `${seconds > 0 ? "+" : ""}${seconds.toFixed(1)} s`);
});
