// Undo, redo and starting again, and telling a camera that cannot judge that its view is fine.
import { forCamera } from "../../api.js";
import { element, setText, show } from "../../dom.js";
import { action, chosenCamera, onUpdate, state } from "../../state.js";
import { canTeach, command, review } from "./desk.js";

const on = (id, work) => element(id).addEventListener("click", action(work));

on("undo-step", () => command("POST", "teach/undo"));
on("redo-step", () => command("POST", "teach/redo"));
on("start-again", () => {
  if (confirm("Start again? The camera will know nothing, and will stop counting and judging.")) return command("POST", "teach/start-again");
});
on("view-is-fine", () => command("POST", `teach/view?${forCamera(state.camera)}`, { time: state.shown.picture.time }));

onUpdate(() => {
  const { teach, status, frame, shown } = state;
  show("changes", teach && !review() && (status.step || teach.undo || teach.redo));
  show("view-is-fine", teach && !review() && !frame && shown && chosenCamera()?.state === "cannot judge");
  if (!teach) return;
  setText(element("undo-step"), teach.undo ? `Undo ${teach.undo}` : "Nothing to undo");
  setText(element("redo-step"), `Redo ${teach.redo}`);
  show("undo-step", status.step || teach.undo);
  show("redo-step", teach.redo);
  show("start-again", status.step);
  for (const id of ["redo-step", "start-again", "view-is-fine"]) element(id).disabled = !canTeach();
  element("undo-step").disabled = !canTeach() || !teach.undo;
});
