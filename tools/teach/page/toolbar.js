// Choosing a tool, by its button or its key.
import { element, show } from "../../dom.js";
import { isBusy, review } from "./desk.js";
import { lesson } from "./labels.js";
import { chosenMark, setMarks, undo } from "./marking.js";
import { action, onUpdate, state } from "../../state.js";

const NEED_OUTLINES = ["object", "add", "subtract"];
const buttons = [...document.querySelectorAll("[data-tool]")];
let chosen = "object";

export const hasOutlines = () => state.teach.outlines !== "missing";
export const toolName = () => (hasOutlines() || !NEED_OUTLINES.includes(chosen) ? chosen : "brush");
export const resetTool = () => (chosen = "object");

for (const button of buttons) button.addEventListener("click", action(() => (chosen = button.dataset.tool)));
element("undo-mark").addEventListener("click", action(() => undo(state.frame)));

document.addEventListener("keydown", (event) => {
  const { frame } = state;
  const isForField = event.target.matches("input:not([type]), select") && !(event.target.dataset.untouched && (event.ctrlKey || event.metaKey));
  if (!frame || isForField || element("tools").hidden) return;
  const remove = () => setMarks(frame, frame.marks.filter((mark) => mark !== chosenMark(frame)));
  const plainKeys = { Escape: () => (frame.chosen = null), Delete: remove, Backspace: remove };
  buttons.forEach((button, index) => (plainKeys[index + 1] = () => button.click()));
  const handle = event.ctrlKey || event.metaKey ? event.key === "z" && (() => undo(frame)) : plainKeys[event.key];
  if (!handle) return;
  event.preventDefault();
  action(handle)();
});

onUpdate(() => {
  const { frame } = state;
  const isMarking = frame && lesson() === "segmentation" && !review() && !isBusy();
  show("tools", isMarking);
  show("brush-size-row", isMarking && ["brush", "eraser"].includes(toolName()));
  if (!frame) return;
  if (!frame.marks.length && ["add", "subtract", "eraser"].includes(chosen)) resetTool();
  for (const button of buttons) {
    const { tool } = button.dataset;
    button.ariaPressed = tool === toolName();
    button.hidden = NEED_OUTLINES.includes(tool) && !hasOutlines();
    button.disabled = ["add", "subtract", "eraser"].includes(tool) && !frame.marks.length;
  }
  element("undo-mark").disabled = !frame.history.length;
});
