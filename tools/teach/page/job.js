// How the last change to the model is going, or how it went.
import { element, plural, setText, show } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";
import { command, review } from "./desk.js";

const STAGES = { Features: "Looking at the pictures", Commit: "Saving" };
const DONE = {
  undo: "The last change is undone.",
  redo: "The change is back.",
  start_again: "The camera knows nothing now.",
  view: "The camera has learned this view.",
  rename: "The class is renamed.",
  forget: "The class is forgotten.",
  set_sensitivity: "The sensitivity is set.",
  set_countable: "The way of counting is set.",
};
let dismissed = null; // a job's outcome is old news once the page has been reloaded, or a frame opened

const quoted = (names) => names.map((name) => `“${name}”`).join(", ");

function describeStep({ changed, added, extended, images }) {
  if (!changed) return "The model has learned exactly this already.";
  const parts = [added.length && `Learned ${quoted(added)}`, extended.length && `Updated ${quoted(extended)}`].filter(Boolean);
  if (review()?.report.marks.some(({ took }) => !took)) return "Taught, but not every mark took.";
  return `${parts.join(". ") || `Learned from ${plural(images, "picture")}`}.`;
}

function describe(job) {
  if (job.state === "failed") return job.error;
  if (job.state === "cancelled") return "Cancelled. The model is unchanged, and your marks are kept.";
  if (job.state === "held") return "Not taught yet. Check this first.";
  if (job.state === "done") return DONE[job.action] ?? describeStep(job.report);
  if (state.teach.learner === "loading") return "Waiting for the learner to start…";
  return `${STAGES[job.stage] ?? (job.action === "learn" ? "Learning" : "Working")}…`;
}

element("cancel").addEventListener("click", action(() => command("POST", "teach/cancel")));

onUpdate(() => {
  if (!state.teach) return;
  const { job, run } = state.teach;
  const [running, key] = [job?.state === "running", `${run} ${job?.number}`];
  dismissed ??= running || state.frames.length ? "" : key;
  if (!review() && (job?.state === "held" || (job?.state === "done" && (state.frame || (job.action === "learn" && state.frames.length))))) dismissed = key;
  const visible = job && (key !== dismissed || review());
  show("job", visible);
  if (!visible) return;
  setText(element("job-text"), describe(job));
  element("job-text").className = review()?.report.marks.some(({ took }) => !took) ? "held" : job.state;
  show("job-progress", running);
  show("cancel", running && state.teach.yours);
  if (job.total) element("job-progress").value = job.done / job.total;
  else element("job-progress").removeAttribute("value"); // it then moves by itself
});
