// Undo, and changing one class: its name, its sensitivity, whether it is counted, and forgetting it.
import { canTeach, command } from "./desk.js";
import { element, fromTemplate, show, whenChanged } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";

const ifChanged = whenChanged();
let editedId = null;

const edited = () => state.status.legend.find(({ id }) => id === editedId);
const edit = (path, values) => command("POST", `teach/${path}`, { class: edited().name, ...values });
const on = (id, kind, work) => element(id).addEventListener(kind, action(work));

on("undo-step", "click", () => confirm("Undo the last change to the model? There is no redo.") && command("POST", "teach/undo"));
on("rename", "submit", (event) => {
  event.preventDefault();
  return edit("rename", { to: element("class-name").value });
});
on("sensitivity", "change", ({ target }) => edit("sensitivity", { value: Number(target.value) }));
on("countable", "change", ({ target }) => edit("countable", { value: target.checked }));
on("forget", "click", () => confirm(`Forget “${edited().name}”? This cannot be undone, nor can any earlier change.`) && edit("forget"));
on("close-editor", "click", () => (editedId = null));

function addEditButton(row) {
  const button = row.appendChild(fromTemplate("class-edit"));
  button.addEventListener("click", action(() => {
    editedId = editedId === row.dataset.id ? null : row.dataset.id;
    queueMicrotask(() => element("class-editor").scrollIntoView({ block: "nearest" }));
  }));
  return button;
}

onUpdate(() => {
  const { teach, status } = state;
  const entry = teach && edited();
  show("undo-step", teach && status.step > 1);
  show("class-editor", entry);
  for (const row of teach ? element("legend").children : []) {
    (row.querySelector(".edit") ?? addEditButton(row)).ariaExpanded = row.dataset.id === editedId;
  }
  element("undo-step").disabled = !canTeach();
  if (!entry) return;
  for (const id of ["sensitivity-row", "countable-row"]) show(id, status.task === "segmentation");
  element("forget").disabled = status.legend.length === 1;
  show("last-class", status.legend.length === 1);
  const failedJob = teach.job?.state === "failed" && teach.job.number;
  ifChanged([entry.id, entry.name, entry.sensitivity, entry.countable, failedJob, state.notice], () => {
    element("class-name").value = entry.name;
    element("sensitivity").value = entry.sensitivity;
    element("countable").checked = entry.countable;
  });
});
