// The result of Teach, which the teacher keeps or takes back. Until then the pictures and their marks stay.
import { element, setText, show, syncRows, whenChanged } from "../../dom.js";
import { action, onUpdate, state, updateSoon } from "../../state.js";
import { open } from "./capture.js";
import { canTeach, command, isServed, review, untilIdle } from "./desk.js";
import { findings, reviewedFrames } from "./findings.js";
import { found } from "./found.js";
import { lesson, nameKey, setLesson } from "./labels.js";
import { outlineAround } from "./marking.js";
import { DOUBT, tintResult } from "./result.js";
import { drawFitted } from "./thumbnails.js";
import { hasOutlines } from "./toolbar.js";

const NOTABLE_FALL = 5; // points
const MOST_OLD_CLASSES = 8;
const ifNewReview = whenChanged();
const on = (id, work) => element(id).addEventListener("click", action(work));

async function backToMarks(method, path) {
  const frame = state.frame ?? reviewedFrames()[0];
  await command(method, path);
  await untilIdle();
  if (lesson() !== "good" && state.frames.includes(frame)) open(frame);
}

async function markLookalike({ frame, box, lookalike }) {
  state.frame = frame;
  await backToMarks("DELETE", "teach/review");
  await outlineAround(frame, box, { name: lookalike });
}

on("keep", async () => {
  await command("DELETE", "teach/review");
  setLesson(state.status.task ?? "segmentation"); // so that a click on a flagged place cannot call it good
});
on("take-back", () => backToMarks("POST", "teach/undo"));
on("change-marks", () => backToMarks("DELETE", "teach/review"));
on("insist", () => {
  state.frame = null;
  return command("POST", "teach/step", { review: true, force: true });
});

function renderFindings() {
  syncRows(element("findings"), findings(), {
    template: "finding",
    key: ({ text, box, frame }) => `${text} ${box} ${frame?.id}`,
    render(row, finding) {
      setText(row.querySelector("span"), finding.text);
      const [reveal, mark] = row.querySelectorAll("button");
      Object.assign(reveal, { hidden: !finding.frame || finding.frame === state.frame, onclick: action(() => (state.frame = finding.frame)) });
      Object.assign(mark, { hidden: !finding.lookalike || !hasOutlines() || !reveal.hidden, onclick: action(() => markLookalike(finding)) });
    },
  });
}

function drawResult(canvas, frame) {
  const colours = new ImageData(frame.width, frame.height);
  tintResult(frame, new Uint32Array(colours.data.buffer));
  const layer = new OffscreenCanvas(frame.width, frame.height);
  layer.getContext("2d").putImageData(colours, 0, 0);
  const boxes = findings().filter((finding) => finding.frame === frame).map(({ box }) => box);
  drawFitted(canvas, [frame.image, layer], { boxes, colour: DOUBT });
}

// Good parts have no marks to compare with, and may be a hundred. The filmstrip shows them.
function renderResults() {
  syncRows(element("results"), lesson() === "good" ? [] : reviewedFrames(), {
    template: "result",
    create(row, frame) {
      row.ifChanged = whenChanged();
      row.querySelector("button").addEventListener("click", action(() => (state.frame = frame)));
    },
    render(row, frame) {
      const answer = found(frame);
      row.ifChanged([answer], () => drawResult(row.querySelector("canvas"), frame));
      Object.assign(row.querySelector("button"), { ariaCurrent: frame === state.frame, ariaLabel: "Show this result" });
      setText(row.querySelector("span"), answer ? (answer.answer ?? "") : "…");
      row.classList.toggle("wrong", Boolean(answer?.answer) && nameKey(answer.answer) !== nameKey(frame.name));
    },
  });
}

function renderDetails({ old_classes: scores, notes }) {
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
  setText(element("job-notes"), notes.join(" "));
  show("review-details", rows.length || notes.length);
  return rows.some((entry) => fall(entry) > NOTABLE_FALL);
}

onUpdate(() => {
  show("review", review());
  renderFindings();
  renderResults();
  if (!review()) return;
  const { applied, report } = review();
  const hasFallen = renderDetails(report);
  const use = isServed() ? "The camera uses this now." : "The camera is about to use this.";
  setText(element("review-help"), applied ? `${use} Your pictures stay until you keep it.` : "The camera is unchanged.");
  setText(element("change-marks"), lesson() === "good" ? "Change the pictures" : "Change the marks");
  show("keep", applied);
  show("take-back", applied && report.changed);
  for (const id of ["change-marks", "insist"]) show(id, !applied);
  for (const button of element("verdicts").children) button.disabled = !canTeach();
  // The live picture shows a clean result best, and the teacher's own picture a doubtful one.
  ifNewReview([state.teach.run, state.teach.job.number], () => {
    const isLiveEnough = applied && state.status.source;
    state.frame = findings().find(({ frame }) => frame)?.frame ?? (isLiveEnough ? null : reviewedFrames()[0]);
    element("review-details").open = hasFallen || lesson() === "good";
    updateSoon();
  });
});
