// The scene of a frame under review: what the step finds in it, tinted, with the teacher's marks as white edges.
import { label, path, rectangle } from "../../ink.js";
import { packColour } from "../../stage.js";
import { state } from "../../state.js";
import { review } from "./desk.js";
import { findings } from "./findings.js";
import { forEachLabel, found } from "./found.js";
import { markColour } from "./labels.js";
import { forEachEdge } from "./masks.js";

export const DOUBT = "#ffc24b";

export function tintResult(frame, pixels) {
  const answer = found(frame);
  const colours = answer?.names.map((name, value) => (value ? packColour(markColour({ name }), 130) : 0));
  if (answer) forEachLabel(answer, (value, start, end) => pixels.fill(colours[value], start, end));
  const white = packColour([255, 255, 255], 255);
  for (const { runs } of frame.marks) forEachEdge(runs, frame, (place) => (pixels[place] = white));
}

function picture() {
  const { frame } = state;
  const { image, width, height } = frame;
  return { image, width, height, version: ["result", found(frame)], tint: (pixels) => tintResult(frame, pixels) };
}

function annotate() {
  const { frame } = state;
  for (const outline of found(frame)?.unfamiliar ?? []) path(outline, DOUBT, { closed: true, dashed: true });
  for (const { box, short } of findings().filter((finding) => finding.frame === frame)) {
    rectangle(box.slice(0, 2), box.slice(2), DOUBT, { width: 3 });
    label(short, box.slice(0, 2), DOUBT);
  }
}

function hint() {
  const answer = found(state.frame)?.answer;
  if (answer) return `You named it “${state.frame.name}”. The answer is “${answer}”.`;
  if (!state.frame.marks.length) return "One of your pictures, as the camera sees it with this step.";
  return `Colour shows what the camera ${review().applied ? "finds now" : "would find"}. White lines are your marks.`;
}

export const resultScene = { active: () => state.frame && review(), hint, tool: () => null, picture, annotate };
