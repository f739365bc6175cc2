// The form beside a frozen frame: each mark's class, and whether all of a class is marked.
import { saveSoon } from "./desk.js";
import { element, plural, setText, setValue, show, syncRows } from "../../dom.js";
import { askedNames, distinct, isComplete, markColour, marksOf, nameKey, lesson, taughtNames } from "./labels.js";
import { css } from "../../legend.js";
import { chosenMark, setMarks } from "./marking.js";
import { action, onUpdate, state, update } from "../../state.js";
import { toolName } from "./toolbar.js";

const unnamedFrames = () => state.frames.filter(({ name }) => !name.trim());

function change(ids, changes) {
  const { frame } = state;
  frame.marks = frame.marks.map((mark) => (ids.includes(mark.id) ? { ...mark, ...changes } : mark));
  // Undo takes back outlines, and must not take back the name that was typed since.
  frame.history = frame.history.map((marks) => marks.map((mark) => (ids.includes(mark.id) ? { ...mark, ...changes } : mark)));
  saveSoon();
}

function createMarkRow(row, id) {
  const [select, input, remove] = row.querySelectorAll("select, input, button");
  let named = [id]; // several objects that were clicked before any had a name get it together
  // No action(), which would clear the notice: the page moves the focus here itself.
  row.addEventListener("focusin", () => {
    state.frame.chosen = id;
    update();
  });
  row.addEventListener("click", action(({ target }) => target !== remove && (state.frame.chosen = id)));
  input.addEventListener("focus", () => {
    named = input.value ? [id] : state.frame.marks.filter(({ name }) => !name).map((mark) => mark.id);
  });
  input.addEventListener("input", () => delete input.dataset.untouched);
  input.addEventListener("input", action(() => change([id, ...named], { name: input.value })));
  input.addEventListener("keydown", ({ key }) => key === "Enter" && element("stage").focus({ preventScroll: true }));
  select.addEventListener("input", action(() => change([id], { negative: select.value === "not" })));
  remove.addEventListener("click", action(() => setMarks(state.frame, state.frame.marks.filter((mark) => mark.id !== id))));
}

// So that typing names a new mark, and never sets off a shortcut. A finger gets the screen's keyboard only if it needs it.
function focusName(input) {
  if (input.value && matchMedia("(pointer: coarse)").matches) return;
  input.focus();
  input.select();
  input.dataset.untouched = "yes";
}

function renderMarks(frame) {
  syncRows(element("marks"), frame?.marks ?? [], {
    template: "mark-row",
    key: ({ id }) => id,
    create: createMarkRow,
    render(row, mark) {
      setValue(row.querySelector("input"), mark.name);
      setValue(row.querySelector("select"), mark.negative ? "not" : "is");
      row.querySelector(".swatch").style.background = css(markColour(mark));
      row.classList.toggle("chosen", mark.id === frame.chosen);
      if (frame.toName !== mark.id) return;
      frame.toName = null;
      queueMicrotask(() => focusName(row.querySelector("input")));
    },
  });
  show("new-mark", frame && toolName() === "brush" && chosenMark(frame));
}

function renderComplete(frame) {
  const names = frame ? askedNames(frame) : [];
  syncRows(element("complete"), names, {
    template: "complete-row",
    key: nameKey,
    create: (row, key) =>
      row.querySelector("input").addEventListener("input", action(({ target }) => {
        state.frame.complete.set(key, target.checked);
        saveSoon();
      })),
    render(row, name) {
      const isShown = marksOf(frame, name).length > 0;
      setText(row.querySelector("span"), isShown ? `Every “${name}” in this picture is marked` : `This picture has no “${name}”`);
      row.querySelector("input").checked = isComplete(frame, name);
    },
  });
  show("complete-help", names.length);
}

element("new-mark").addEventListener("click", action(() => (state.frame.chosen = null)));
element("frame-name").addEventListener("input", action(({ target }) => {
  state.frame.name = target.value;
  saveSoon();
}));

element("name-the-rest").addEventListener("click", action(() => {
  for (const frame of unnamedFrames()) frame.name = state.frame.name;
  saveSoon();
}));

onUpdate(() => {
  if (!state.teach) return;
  const { frame, status } = state;
  const segments = lesson() === "segmentation";
  renderMarks(segments ? frame : null);
  renderComplete(segments ? frame : null);
  show("frame-name-row", frame && lesson() === "classification");
  show("name-the-rest", frame?.name.trim() && unnamedFrames().length);
  setText(element("name-the-rest"), `The same for ${plural(unnamedFrames().length, "unnamed picture")}`);
  if (frame) setValue(element("frame-name"), frame.name);
  const typed = nameKey(document.activeElement.value ?? "");
  const names = distinct([...status.legend.map(({ name }) => name), ...taughtNames().filter((name) => nameKey(name) !== typed)]);
  syncRows(element("names"), names, { template: "name-option", render: (option, name) => setValue(option, name) });
});
