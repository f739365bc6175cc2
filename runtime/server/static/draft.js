// A camera's shapes, scale and rules while they are edited. Nothing changes on the server until they are saved.
import { forCamera, request } from "./api.js";
import { element, setText, show } from "./dom.js";
import { fitted } from "./places.js";
import { AREAS, LENGTHS, LIMITS } from "./rules.js";
import { action, chosenCamera, onUpdate, state, update } from "./state.js";

const ANSWER_SECONDS = 10;
const zonesOf = (camera) => `zones?${forCamera(camera)}`;

export function freeName(word, items) {
  let number = 1;
  while (items.some(({ name }) => name === `${word} ${number}`)) number++;
  return `${word} ${number}`;
}

export const canClose = () => state.draft?.sketch?.kind === "zone" && state.draft.sketch.points.length >= 3;

export function finishSketch() {
  const { draft } = state;
  const { kind, points } = draft.sketch;
  const name = freeName(kind === "zone" ? "Zone" : "Line", [...draft.zones, ...draft.lines]);
  if (kind === "length") draft.scale = { points, mm: NaN };
  else draft[`${kind}s`].push({ name, points, classes: [] });
  Object.assign(draft, { sketch: null, problem: "" });
  if (kind !== "length") return;
  update();
  element("scale-mm").value = "";
  setTimeout(() => element("scale-mm").focus()); // after the click, which gives the focus to the picture
}

// A rule holds its zone itself, so that it follows a new name. One that is gone keeps its name alone.
function draftRule(rule, zones, stretch) {
  const draft = { classes: [], unit: "px", ...rule };
  draft.zone = rule.zone ? (zones.find(({ name }) => name === rule.zone) ?? { name: rule.zone }) : null;
  for (const key of draft.unit === "px" && stretch !== 1 ? [...LENGTHS, ...AREAS] : []) {
    if (key in rule) draft[key] = Number((rule[key] * (AREAS.includes(key) ? stretch : Math.sqrt(stretch))).toPrecision(4));
  }
  return draft;
}

async function begin() {
  const { name: camera } = chosenCamera();
  const { picture } = state.shown;
  const stored = await request("GET", zonesOf(camera), undefined, ANSWER_SECONDS);
  const { zones, lines, scale, across, down } = fitted(stored, picture);
  for (const zone of zones) zone.id = stored.ids.zones[zone.name];
  for (const line of lines) line.id = stored.ids.lines[line.name];
  const rules = stored.rules.map((rule) => draftRule(rule, zones, across * down));
  const frame = [picture.width, picture.height];
  state.camera = camera;
  state.draft = { camera, frame, revision: stored.revision, zones, lines, scale, rules, sketch: null, problem: "" };
}

function mistakeIn({ sketch, zones, lines, scale, rules }) {
  if (sketch?.points.length) return `The ${sketch.kind} is not finished. Click its next point, or discard it.`;
  if ([...zones, ...lines, ...rules].some(({ name }) => !name.trim())) return "Every zone, line and rule needs a name.";
  if (scale && !(scale.mm > 0)) return "Say how many millimetres long the marked length is.";
  for (const rule of rules) {
    const empty = Object.keys(LIMITS).find((key) => key in rule && !Number.isFinite(rule[key]));
    if (empty) return `"${rule.name}" needs a number for "${LIMITS[empty]}".`;
    if (rule.zone && !zones.includes(rule.zone)) return `"${rule.name}" is about "${rule.zone.name}", which is gone. Choose where it applies.`;
    const sized = [...LENGTHS, ...AREAS].some((key) => key in rule);
    if (sized && rule.unit === "mm" && !scale) return `"${rule.name}" is in millimetres, so mark a known length.`;
  }
}

async function save() {
  const { draft } = state;
  if (canClose()) finishSketch();
  if ((draft.problem = mistakeIn(draft) ?? "")) return;
  const { camera, frame, revision, zones, lines, scale } = draft;
  const rules = draft.rules.map((rule) => ({ ...rule, zone: rule.zone?.name ?? null }));
  draft.saving = true;
  try {
    await request("PUT", zonesOf(camera), { frame, revision, zones, lines, scale, rules }, ANSWER_SECONDS);
    if (state.draft === draft) state.draft = null;
  } catch (error) {
    draft.problem = `${error.message} Your changes are still here.`;
    if (error.status !== 409) return;
    draft.revision = (await request("GET", zonesOf(camera), undefined, ANSWER_SECONDS)).revision;
    draft.conflict = true;
    draft.problem = "Someone changed these in the file or on another page. Cancel to see their version, or replace it with yours.";
  } finally {
    draft.saving = false;
  }
}

element("edit-places").addEventListener("click", action(begin));
element("edit-rules").addEventListener("click", async () => {
  await action(begin)();
  element("rule-editor").scrollIntoView({ block: "nearest" });
});
element("save-places").addEventListener("click", action(save));
element("cancel-places").addEventListener("click", action(() => (state.draft = null)));
addEventListener("beforeunload", (event) => state.draft && event.preventDefault());

onUpdate(() => {
  const { draft, shown, status } = state;
  show("place-editor", draft);
  for (const id of ["edit-places", "edit-rules"]) element(id).disabled = !shown;
  if (!draft) return;
  for (const id of ["shape-editor", "scale-editor"]) show(id, status.task !== "classification");
  setText(element("save-problem"), draft.problem);
  setText(element("save-places"), draft.saving ? "Saving…" : draft.conflict ? "Replace their version" : "Save");
  element("save-places").disabled = Boolean(draft.saving);
});
