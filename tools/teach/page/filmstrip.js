// The pictures of the coming step, as thumbnails.
import { element, plural, setText, syncRows } from "../../dom.js";
import { action, onUpdate, state } from "../../state.js";
import { open } from "./capture.js";
import { canMark, isBusy, removeFrame, review } from "./desk.js";
import { lesson, teaches } from "./labels.js";
import { drawFitted } from "./thumbnails.js";

function remove(frame) {
  const { length } = frame.marks;
  if (!length || confirm(`Remove this picture, and its ${plural(length, "mark")}?`)) return removeFrame(frame);
}

function createThumbnail(row, frame) {
  drawFitted(row.querySelector("canvas"), [frame.image]);
  row.querySelector(".open").addEventListener("click", action(() => open(frame)));
  row.querySelector(".remove").addEventListener("click", action(() => remove(frame)));
  queueMicrotask(() => (element("filmstrip").scrollLeft = element("filmstrip").scrollWidth));
}

function caption(frame) {
  if (lesson() === "good") return `Frame ${state.frames.indexOf(frame) + 1}`; // as the learner's messages call it
  if (lesson() === "classification") return frame.name.trim() || "No name";
  if (frame.marks.length) return plural(frame.marks.length, "mark");
  return teaches(frame) ? "Background" : "No marks";
}

onUpdate(() => {
  syncRows(element("filmstrip"), state.draft || (review() && lesson() !== "good") ? [] : state.frames, {
    template: "thumbnail",
    create: createThumbnail,
    render(row, frame) {
      setText(row.querySelector("span"), caption(frame));
      Object.assign(row.querySelector(".open"), { ariaCurrent: frame === state.frame, disabled: isBusy() });
      row.querySelector(".remove").disabled = !canMark();
    },
  });
});
