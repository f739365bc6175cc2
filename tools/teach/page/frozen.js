// The scene of a frame that is being marked.
import { dot, label, path, rectangle } from "../../ink.js";
import { found } from "./found.js";
import { markColour, lesson } from "./labels.js";
import { css } from "../../legend.js";
import { chosenMark, pending, TOOLS } from "./marking.js";
import { forEachRun, topPoint } from "./masks.js";
import { packColour } from "../../stage.js";
import { state } from "../../state.js";
import { DOUBT } from "./result.js";
import { toolName } from "./toolbar.js";
import { scale } from "../../viewport.js";

const HINTS = {
  add: "Click the part that the outline misses.",
  subtract: "Click the part that does not belong to the object.",
  brush: "Paint over the whole object.",
  eraser: "Rub out what does not belong to the mark.",
  move: "Drag to move the picture. Zoom with the wheel, two fingers or the buttons.",
};

function hint() {
  const { frame, teach } = state;
  if (lesson() === "good") return "Is this a good part? If not, remove it with the × beside its thumbnail.";
  if (lesson() === "classification") return "Name this picture. Add a few pictures of each kind, then press Teach.";
  if (pending.clicks.length) {
    if (teach.outlines === "loading") return "Loading the outline model. This takes a while, once.";
    return teach.frames.find(({ id }) => id === frame.id)?.prepared ? "Outlining…" : "Getting this picture ready…";
  }
  if (toolName() !== "object") return HINTS[toolName()];
  const dashes = found(frame)?.objects?.length ? " Dashed lines show what the camera found." : "";
  if (!frame.marks.length) return `Click an object, or drag a box around it.${dashes}`;
  if (frame.marks.some(({ name }) => !name.trim())) return "Type what this is. If the outline is off, mend it with the tools below.";
  const mark = chosenMark(frame);
  if (mark?.found && !mark.negative && mark.name === mark.found) {
    return `If this is no “${mark.found}”, choose “This is not”, or type what it is. Then mark more, or press Teach.`;
  }
  return "Click the next object, mend this outline with the tools below, or press Teach.";
}

function tintMarks(frame, pixels) {
  const { width, marks } = frame;
  const owner = new Uint8Array(pixels.length);
  marks.forEach(({ runs }, index) => forEachRun(runs, (start, end) => owner.fill(index + 1, start, end)));
  const edge = Math.ceil(width / 700);
  const offsets = [-edge, edge, -edge * width, edge * width];
  marks.forEach((mark, index) => {
    const isChosen = mark.id === frame.chosen;
    const inner = packColour(markColour(mark), isChosen ? 125 : 85);
    const border = packColour(isChosen ? [255, 255, 255] : markColour(mark), 255);
    forEachRun(mark.runs, (start, end) => {
      for (let place = start; place < end; place++) {
        pixels[place] = offsets.some((offset) => owner[place + offset] !== index + 1) ? border : inner;
      }
    });
  });
}

function picture() {
  const { frame } = state;
  const { image, width, height, marks, chosen, preview } = frame;
  if (preview) return { image: preview, width, height, version: [] };
  const version = [chosen, ...marks.flatMap((mark) => [mark.runs, String(markColour(mark))])];
  return { image, width, height, version, tint: lesson() === "segmentation" && ((pixels) => tintMarks(frame, pixels)) };
}

function annotate() {
  const { frame } = state;
  if (frame.preview || lesson() !== "segmentation") return;
  const dashed = { closed: true, dashed: true };
  for (const { class: name, outline } of found(frame)?.objects ?? []) path(outline, css(markColour({ name })), dashed);
  for (const outline of found(frame)?.unfamiliar ?? []) path(outline, DOUBT, dashed);
  for (const mark of frame.marks) {
    const name = mark.name.trim() || "?";
    label(mark.negative ? `not ${name}` : name, topPoint(mark.runs, frame), css(markColour(mark)));
  }
  for (const [x, y, inside] of chosenMark(frame)?.clicks ?? []) dot([x, y], inside ? "#52d68a" : "#ff5a50");
  for (const point of pending.clicks) dot(point, "#fff", 7);
  if (pending.box) rectangle(...pending.box, "#fff");
  if (pending.stroke) {
    const { points, radius, value } = pending.stroke;
    path([points[0], ...points], value ? "#ffffff99" : "#00000099", { width: 2 * radius * scale() });
  }
}

const tool = () => (lesson() === "segmentation" ? TOOLS[toolName()] : null);
export const frozenScene = { active: () => state.frame, hint, tool, picture, annotate };
