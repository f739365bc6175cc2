// What the teacher should know about the step under review. A finding may point to a box in a frame.
import { state } from "../../state.js";
import { review } from "./desk.js";

const frameAt = (index) => state.frames.find(({ id }) => id === review().frames[index]);
export const reviewedFrames = () => (review()?.frames ?? []).map((_, index) => frameAt(index)).filter(Boolean);

function describeMiss({ name, negative, after }) {
  if (negative) return [`“${name}” is still found where you said it is not.`, `still “${name}”`];
  return [`Only ${Math.round(after)}% of a “${name}” that you marked is found.`, `“${name}” missed`];
}

export function findings() {
  if (!review()) return [];
  const { objections, report, applied } = review();
  const placed = ({ frame, box }, [text, short]) => ({ text, short, box, frame: frameAt(frame) });
  return [
    ...objections.map((text) => ({ text })),
    ...(applied ? [] : report.lookalikes).map((each) => ({
      ...placed(each, [`This looks like a “${each.name}”. Without a mark it is learned as background.`, `another “${each.name}”?`]),
      lookalike: each.name,
    })),
    ...report.marks.filter(({ took }) => !took).map((each) => placed(each, describeMiss(each))),
    ...Object.entries(report.growth).map(([name, percent]) => ({ text: `The outlines of “${name}” have grown by ${Math.round(percent)}%.` })),
  ];
}
