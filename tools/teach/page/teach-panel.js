// The Teach button, and what the teacher needs to know before pressing it.
import { open } from "./capture.js";
import { canTeach, command, isBusy, save, takeOver } from "./desk.js";
import { element, plural, setText, show } from "../../dom.js";
import { task, taughtNames, teaches } from "./labels.js";
import { outlinesDone } from "./marking.js";
import { action, onUpdate, state, update } from "../../state.js";

const WARNING_SECONDS = 120;
let starting = false;

const isLeftBehind = ({ yours, frames }) => !yours && frames.length > 0;

async function teach() {
  await outlinesDone();
  const unnamed = task() === "segmentation" && state.frames.find(({ marks }) => marks.some(({ name }) => !name.trim()));
  if (unnamed) {
    open(unnamed);
    throw new Error("A mark in this picture has no name. Type the name of its class, or remove it.");
  }
  await save();
  await command("POST", "teach/step");
  state.frame = null;
}

function situation(teach) {
  if (teach.taken) return "Someone else is teaching on this server. You can teach when they have finished.";
  if (isLeftBehind(teach)) return `Someone left ${plural(teach.frames.length, "picture")} here, not yet taught.`;
  if (teach.timed_out) return "The last pictures were dropped, because they lay unused for too long.";
  if (teach.frames.length && teach.seconds_left < WARNING_SECONDS) {
    return `The pictures will be dropped in ${teach.seconds_left} s, unless you go on marking.`;
  }
  const problems = teach.problems.filter((problem) => problem !== teach.job?.error);
  if (teach.outlines === "missing") return ["Only the brush works, because the outline model is missing.", ...problems].join(" ");
  return problems.join(" ") || (teach.learner === "loading" ? "The learner is starting. You can begin." : "");
}

function summary() {
  const used = state.frames.filter(teaches).length;
  const names = taughtNames().map((name) => `“${name}”`).join(", ");
  if (!used) return "";
  const unused = state.frames.length - used;
  return `${names ? `${names} in ` : ""}${plural(used, "picture")}${unused ? `; ${unused} unmarked will be left out` : ""}`;
}

element("teach-now").addEventListener("click", action(() => {
  starting = true;
  return teach().finally(() => (starting = false));
}));
element("discard").addEventListener("click", action(() => {
  if (!state.frames.some(teaches) || confirm("Discard all pictures and their marks?")) return command("DELETE", "teach/frames");
}));
element("take-over").addEventListener("click", action(async () => {
  await takeOver();
  state.frame = state.frames[0] ?? null;
}));
element("task").addEventListener("change", update);

onUpdate(() => {
  const { teach, frames, status, draft } = state;
  show("teach", teach && !draft);
  if (!teach) return;
  setText(element("teach-state"), situation(teach));
  setText(element("summary"), summary());
  show("take-over", isLeftBehind(teach));
  show("teach-form", !teach.taken && !isBusy() && !isLeftBehind(teach));
  show("task", !status.task && !frames.some(teaches));
  show("submit", frames.length);
  element("teach-now").disabled = starting || !canTeach() || !frames.some(teaches);
});
