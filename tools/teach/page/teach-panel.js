// The choice of what to teach, the Teach button, and what the teacher needs to know before pressing it.
import { element, plural, setText, show } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";
import { open } from "./capture.js";
import { canTeach, command, isBusy, isLeftBehind, review, save, saveSoon } from "./desk.js";
import { isComplete, lesson, lessons, missingGoodParts, nameKey, setLesson, taughtNames, teaches } from "./labels.js";
import { outlinesDone } from "./marking.js";

const WARNING_SECONDS = 120;
const HELP = {
  segmentation: "Click an object and name it. The camera then finds and counts its like.",
  classification: "Give each picture one name. The camera then names what it sees.",
  good: "Show good parts only, each one different. The camera then flags whatever is unlike them.",
};
const lessonButtons = [...element("lessons").children];
let starting = false;

export async function teach() {
  await outlinesDone();
  const unnamed = state.frames.find(({ marks }) => marks.some(({ name }) => !name.trim()));
  if (unnamed) {
    open(unnamed);
    unnamed.chosen = unnamed.toName = unnamed.marks.find(({ name }) => !name.trim()).id;
    throw new Error("A mark in this picture has no name. Type the name of its class, or remove it.");
  }
  // A new class is about to be a known one, which must not change its ticks.
  for (const frame of state.frames) for (const { name } of frame.marks) frame.complete.set(nameKey(name), isComplete(frame, name));
  await save();
  await command("POST", "teach/step", { review: true });
  state.frame = null;
}

function situation(teach) {
  if (teach.taken) return "Someone else is teaching on this server. You can teach when they have finished.";
  if (isLeftBehind()) return `Someone left ${plural(teach.frames.length, "picture")} here, not yet taught.`;
  if (teach.timed_out) return "The last pictures were dropped, because they lay unused for too long.";
  if (teach.frames.length && teach.seconds_left < WARNING_SECONDS) {
    return `The pictures will be dropped in ${teach.seconds_left} s, unless you go on.`;
  }
  const problems = teach.problems.filter((problem) => problem !== teach.job?.error);
  if (teach.outlines === "missing") return ["Only the brush works, because the outline model is missing.", ...problems].join(" ");
  return problems.join(" ") || (teach.learner === "loading" ? "The learner is starting. You can begin." : "");
}

function summary() {
  const used = state.frames.filter(teaches).length;
  const names = taughtNames().map((name) => `“${name}”`).join(", ");
  if (!used || lesson() === "good") return "";
  const unused = state.frames.length - used;
  const left = `; ${unused} ${lesson() === "segmentation" ? "unmarked" : "unnamed"} will be left out`;
  return `${names ? `${names} in ` : ""}${plural(used, "picture")}${unused ? left : ""}`;
}

element("teach-now").addEventListener("click", action(() => {
  starting = true;
  return teach().finally(() => (starting = false));
}));
element("discard").addEventListener("click", action(() => {
  if (!state.frames.some(teaches) || confirm("Discard all pictures and their marks?")) return command("DELETE", "teach/frames");
}));
element("take-over").addEventListener("click", action(async () => {
  await command("POST", "teach/claim");
  state.frame = state.frames[0] ?? null;
}));
for (const button of lessonButtons) {
  button.addEventListener("click", action(() => {
    setLesson(button.dataset.lesson);
    saveSoon();
  }));
}

onUpdate(() => {
  const { teach, frames, status, draft } = state;
  show("teach", teach && !draft);
  if (!teach) return;
  setText(element("teach-state"), situation(teach));
  setText(element("teach-warning"), state.loss || (frames.length && state.saveProblem) || "");
  setText(element("summary"), summary());
  show("take-over", isLeftBehind());
  show("teach-form", !teach.taken && !isBusy() && !isLeftBehind() && !review());
  show("privacy", !review() && frames.length);
  // Pictures that are only on the desk may still become any kind of lesson, but marks and names belong to one.
  show("lessons", lessons().length > 1 && (lesson() === "good" || !frames.some(teaches)));
  for (const button of lessonButtons) {
    button.ariaPressed = button.dataset.lesson === lesson();
    button.hidden = !lessons().includes(button.dataset.lesson);
  }
  setText(element("lesson-help"), !frames.length && (lesson() === "good" || !status.step) ? HELP[lesson()] : "");
  show("submit", frames.length);
  setText(element("teach-now"), lesson() === "good" ? "These are good" : "Teach");
  const isEnough = frames.some(teaches) && !(lesson() === "good" && missingGoodParts());
  element("teach-now").disabled = starting || !canTeach() || !isEnough;
});
