// Changing one class: its name, its sensitivity, whether it is counted, and forgetting it.
import { pause } from "../../api.js";
import { element, fromTemplate, show, whenChanged } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";
import { command, isServed, review, untilIdle } from "./desk.js";

const REST_SECONDS = 0.3; // of the slider, so that several presses of a key are one change
const SWAP_SECONDS = 5;
const ifChanged = whenChanged();
const wishes = new Map(); // the last one for each class and route, while an earlier one is under way
let editedId = null;
let sending = false;

const classOf = (wanted) => state.status.legend.find(({ id }) => id === wanted);
const on = (id, kind, work) => element(id).addEventListener(kind, action(work));

async function untilServed() {
  await untilIdle();
  for (let waited = 0; !isServed() && waited < SWAP_SECONDS; waited += 0.1) await pause(0.1);
}

async function edit(path, values) {
  wishes.set(`${editedId} ${path}`, { id: editedId, path, values });
  if (sending) return;
  sending = true;
  try {
    while (wishes.size) {
      await pause(REST_SECONDS);
      await untilIdle();
      const [[key, wish]] = wishes;
      wishes.delete(key);
      if (classOf(wish.id)) await command("POST", `teach/${wish.path}`, { class: classOf(wish.id).name, ...wish.values });
      await untilServed();
    }
  } finally {
    wishes.clear();
    sending = false;
  }
}

on("rename", "submit", (event) => {
  event.preventDefault();
  return edit("rename", { to: element("class-name").value });
});
on("sensitivity", "change", ({ target }) => edit("sensitivity", { value: Number(target.value) }));
on("countable", "change", ({ target }) => edit("countable", { value: target.checked }));
on("forget", "click", () => confirm(`Forget “${classOf(editedId).name}”? This cannot be undone, nor can any earlier change.`) && edit("forget"));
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
  const entry = teach && !review() && classOf(editedId);
  show("class-editor", entry);
  for (const row of teach ? element("legend").children : []) {
    const button = row.querySelector(".edit") ?? addEditButton(row);
    Object.assign(button, { ariaExpanded: row.dataset.id === editedId, disabled: Boolean(review()) });
  }
  if (!entry) return;
  for (const id of ["sensitivity-row", "countable-row"]) show(id, status.task === "segmentation");
  const isAll = status.legend.length === 1 && !teach.good_parts;
  element("forget").disabled = isAll;
  show("last-class", isAll);
  // Also when the sending ends, so that a change that failed springs back.
  ifChanged([entry.id, sending || `${entry.name} ${entry.sensitivity} ${entry.countable}`], () => {
    if ([...wishes.values()].some(({ id }) => id === entry.id)) return;
    element("class-name").value = entry.name;
    element("sensitivity").value = entry.sensitivity;
    element("countable").checked = entry.countable;
  });
});
