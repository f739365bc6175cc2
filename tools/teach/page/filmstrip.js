// The pictures of the coming step, as thumbnails.
import { open } from "./capture.js";
import { isBusy, removeFrame } from "./desk.js";
import { element, plural, setText, syncRows } from "../../dom.js";
import { task, teaches } from "./labels.js";
import { action, onUpdate, state } from "../../state.js";

function createThumbnail(row, frame) {
  const canvas = row.querySelector("canvas");
  const scale = Math.min(canvas.width / frame.width, canvas.height / frame.height);
  const [width, height] = [scale * frame.width, scale * frame.height];
  canvas.getContext("2d").drawImage(frame.image, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
  row.querySelector(".open").addEventListener("click", action(() => open(frame)));
  row.querySelector(".remove").addEventListener("click", action(() => removeFrame(frame)));
}

function caption(frame) {
  if (task() === "classification") return frame.name.trim() || "No name";
  if (frame.marks.length) return plural(frame.marks.length, "mark");
  return teaches(frame) ? "Background" : "No marks";
}

onUpdate(() => {
  syncRows(element("filmstrip"), state.draft ? [] : state.frames, {
    template: "thumbnail",
    create: createThumbnail,
    render(row, frame) {
      setText(row.querySelector("span"), caption(frame));
      row.querySelector(".open").ariaCurrent = frame === state.frame;
      for (const button of row.querySelectorAll("button")) button.disabled = isBusy();
    },
  });
});
