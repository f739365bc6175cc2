// The verdict on the live picture, and the parts that were triggered.
import { forCamera, request } from "./api.js";
import { element, setText, show } from "./dom.js";
import { capital, moment, renderFigures, setTone, sum, verdictFigures, whole } from "./figures.js";
import { action, chosenCamera, isLive, onUpdate, state } from "./state.js";

const ANSWER_SECONDS = 30;
let waiting = false; // for a trigger's answer
let judges = null; // the last camera that was seen to give verdicts

// A fault is never shown as a pass, nor is the last verdict before it.
function liveVerdict(camera) {
  if (camera.state === "cannot judge" && !state.silent) return { verdict: "cannot judge", reason: camera.reason };
  const last = camera.zones.some(({ trigger }) => trigger) && camera.last_verdict; // only its parts get verdicts
  if (isLive()) return last ? { verdict: last.verdict, reason: `Part ${whole(last.number)}. ${last.reason ?? ""}` } : state.shown.picture;
  return judges === camera.name ? { verdict: "down", reason: state.silent ? "The server does not answer." : camera.reason } : {};
}

function renderVerdict(camera) {
  const { verdict, reason, unfamiliarity } = liveVerdict(camera);
  show("verdict", verdict);
  setTone(element("verdict"), verdict);
  setTone(element("stage"), verdict);
  setText(element("verdict-word"), verdict === "down" ? "No verdict" : (verdict ?? ""));
  setText(element("verdict-reason"), reason ?? "");
  show("unfamiliarity", unfamiliarity != null);
  if (unfamiliarity == null) return;
  setText(element("unfamiliarity-score"), unfamiliarity.toFixed(2));
  element("unfamiliarity-bar").style.width = `${Math.min(100, 50 * unfamiliarity)}%`; // the mark in the middle is 1
}

function renderParts({ name, totals, last_verdict: last, rules }) {
  show("parts", judges === name || last || rules.length || sum(totals.verdicts));
  element("trigger").disabled = waiting || Boolean(state.silent);
  renderFigures(element("verdict-totals"), verdictFigures(totals.verdicts));
  show("last-part", last);
  setText(element("parts-note"), last ? `Part ${whole(last.number)}, ${moment(last.time)}` : "Each trigger judges one part.");
  if (!last) return;
  setText(element("last-verdict"), capital(last.verdict));
  setTone(element("last-verdict"), last.verdict);
  setText(element("last-reason"), last.reason ?? "");
}

element("trigger").addEventListener("click", action(async () => {
  waiting = true;
  await request("POST", `trigger?${forCamera(chosenCamera().name)}`, undefined, ANSWER_SECONDS).finally(() => (waiting = false));
}));

element("reset").addEventListener("click", action(async () => {
  const { name } = chosenCamera();
  if (!confirm(`Set all totals of "${name}" to 0? This cannot be undone. The history is kept.`)) return;
  await request("POST", `totals/reset?${forCamera(name)}`, undefined, ANSWER_SECONDS);
}));

onUpdate(() => {
  const camera = state.frame || state.draft ? null : chosenCamera();
  const verdict = state.shown?.picture.verdict;
  if (camera && isLive() && verdict !== "cannot judge") judges = verdict || camera.rules.length ? camera.name : null;
  if (camera) {
    renderVerdict(camera);
    renderParts(camera);
    setText(element("since-time"), `Totals since ${moment(camera.totals.since)}`);
  } else {
    for (const id of ["verdict", "parts"]) show(id, false);
    setTone(element("stage"), null);
  }
  show("since", camera && (!element("parts").hidden || camera.zones.length || camera.lines.length));
});
