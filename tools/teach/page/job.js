// How the last change to the model is going, or how it went.
import { command } from "./desk.js";
import { element, setText, show, syncRows } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";

const NOTABLE_FALL = 5; // points
const MOST_OLD_CLASSES = 8;
const STAGES = { Features: "Looking at the pictures", Head: "Learning", Edges: "Learning the edges", Commit: "Saving" };
const DONE = {
  undo: "The last change is undone.",
  rename: "The class is renamed.",
  forget: "The class is forgotten.",
  set_sensitivity: "The sensitivity is set.",
  set_countable: "The way of counting is set.",
};
let dismissed = null; // a job's outcome is old news once the page has been reloaded, or a frame opened

const quoted = (names) => names.map((name) => `“${name}”`).join(", ");

function describeStep({ changed, added, extended }) {
  if (!changed) return "The model has learned exactly this already.";
  const parts = [added.length && `Learned ${quoted(added)}`, extended.length && `Updated ${quoted(extended)}`].filter(Boolean);
  return `${parts.join(". ") || "Corrected the model"}.`;
}

function describe(job) {
  if (job.state === "failed") return job.error;
  if (job.state === "cancelled") return "Cancelled. The model is unchanged, and your marks are kept.";
  if (job.state === "done") return DONE[job.action] ?? describeStep(job.report);
  if (state.teach.learner === "loading") return "Waiting for the learner to start…";
  return `${STAGES[job.stage] ?? (job.stage || "Working")}…`;
}

function renderOldClasses(scores) {
  const fall = ([, [before, after]]) => before - after;
  const rows = Object.entries(scores).sort((a, b) => fall(b) - fall(a)).slice(0, MOST_OLD_CLASSES);
  show("old-classes", rows.length);
  syncRows(element("old-classes").tBodies[0], rows, {
    template: "old-class",
    key: ([name]) => name,
    render(row, entry) {
      const [name, points] = entry;
      setText(row.querySelector("bdi"), name);
      points.forEach((value, index) => setText(row.cells[index + 1], value.toFixed(0)));
      row.classList.toggle("fell", fall(entry) > NOTABLE_FALL);
    },
  });
}

element("cancel").addEventListener("click", action(() => command("POST", "teach/cancel")));

onUpdate(() => {
  if (!state.teach) return;
  const { job } = state.teach;
  const running = job?.state === "running";
  dismissed ??= running || state.frames.length ? 0 : (job?.number ?? 0);
  if (state.frame && job?.state === "done") dismissed = job.number;
  const visible = job && job.number !== dismissed;
  show("job", visible);
  if (!visible) return;
  setText(element("job-text"), describe(job));
  element("job-text").className = job.state;
  show("job-progress", running);
  show("cancel", running && state.teach.yours);
  if (job.total) element("job-progress").value = job.done / job.total;
  else element("job-progress").removeAttribute("value"); // it then moves by itself
  renderOldClasses(job.report?.old_classes ?? {});
  setText(element("job-notes"), job.report?.notes.join(" ") ?? "");
});
