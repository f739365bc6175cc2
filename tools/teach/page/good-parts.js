// Collecting pictures of good parts from the camera, and how far that has come.
import { pause } from "../../api.js";
import { element, plural, setText, show } from "../../dom.js";
import { action, isLive, onUpdate, state, update } from "../../state.js";
import { addGoodPicture } from "./capture.js";
import { canMark } from "./desk.js";
import { lesson, missingGoodParts } from "./labels.js";

const COLLECT_SECONDS = 1; // after a picture was added
const WATCH_SECONDS = 0.2; // otherwise, so that it cannot keep step with a source that repeats
const LOOK_SIDE = 32;
const NOISE = 12; // grey levels, by which no spot of a scene that stands still differs from before
const looks = new WeakMap(); // frame → a thumbnail of the live picture that it was taken from
let collecting = null;

function lookAtLivePicture() {
  const pen = new OffscreenCanvas(LOOK_SIDE, LOOK_SIDE).getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(state.shown.image, 0, 0, LOOK_SIDE, LOOK_SIDE);
  return pen.getImageData(0, 0, LOOK_SIDE, LOOK_SIDE).data;
}

// One part seen many times would make the camera think that good parts hardly differ.
const isNew = (look) =>
  state.frames.every((frame) => looks.get(frame)?.some((value, index) => Math.abs(value - look[index]) > NOISE) ?? true);

async function collect() {
  const turn = (collecting = Symbol());
  try {
    while (collecting === turn && lesson() === "good" && canMark()) {
      const look = isLive() && lookAtLivePicture();
      const adds = look && isNew(look);
      if (adds) looks.set(await addGoodPicture(), look);
      update();
      await pause(adds ? COLLECT_SECONDS : WATCH_SECONDS);
    }
  } finally {
    if (collecting === turn) collecting = null;
  }
}

function describeProgress() {
  const { good_parts: known, advised_good_parts: advised } = state.teach;
  const [held, missing] = [state.frames.length, missingGoodParts()];
  if (known) return `${plural(held, "picture")}, to add to the ${known} that the camera knows.`;
  if (missing) return `${plural(held, "picture")}. At least ${missing} more ${missing === 1 ? "is" : "are"} needed.`;
  return `${plural(held, "picture")}. ${held < advised ? `That will do, and ${advised} are better.` : "That is enough."}`;
}

element("add-good").addEventListener("click", action(() => addGoodPicture()));
element("collect").addEventListener("click", action(() => (collecting ? (collecting = null) : collect())));

onUpdate(() => {
  const { teach, status, frames } = state;
  if (!teach) return;
  setText(element("good-known"), teach.good_parts ? `It knows good parts from ${plural(teach.good_parts, "picture")}.` : "");
  show("good", lesson() === "good");
  if (lesson() !== "good") return;
  setText(element("good-count"), describeProgress());
  Object.assign(element("good-progress"), { max: teach.advised_good_parts, value: teach.good_parts + frames.length });
  element("good-progress").classList.toggle("enough", !missingGoodParts());
  show("good-sources", status.source);
  for (const id of ["add-good", "collect"]) element(id).disabled = !state.shown || !canMark();
  setText(element("collect"), collecting ? "Stop adding" : "Keep adding");
  element("collect").ariaPressed = Boolean(collecting);
});
