// Lines and labels over the picture. They are given in its pixels, and keep their size and sharpness at any zoom.
import { element } from "./dom.js";
import { toStage } from "./viewport.js";

const canvas = element("ink");
const pen = canvas.getContext("2d");
const LONGEST_LABEL = 48;
const LABEL_ROWS = [-1, -2, 0, -3, 1]; // where a label may go, from its point
let labelHeight = 22;
let plates = []; // the labels so far, each [left, top, width]

export const isCramped = () => canvas.clientWidth < 500; // as on a phone

export function clearInk([width, height]) {
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  plates = [];
  labelHeight = isCramped() ? 16 : 22;
  Object.assign(pen, { font: `600 ${isCramped() ? 11 : 14}px system-ui, sans-serif`, textBaseline: "middle", lineJoin: "round", lineCap: "round" });
}

export function path(points, colour, { closed = false, width = 2, dashed = false, fill = null } = {}) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...toStage(point));
  if (closed) pen.closePath();
  if (fill) {
    pen.fillStyle = fill;
    pen.fill();
  }
  pen.setLineDash(dashed ? [6, 6] : []);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.stroke();
}

export function rectangle([left, top], [right, bottom], colour, style) {
  path([[left, top], [right, top], [right, bottom], [left, bottom]], colour, { ...style, closed: true });
}

export function dot(point, colour, radius = 5) {
  pen.beginPath();
  pen.arc(...toStage(point), radius, 0, 2 * Math.PI);
  pen.setLineDash([]);
  Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 1.5 });
  pen.fill();
  pen.stroke();
}

// Above the point, or as near as the stage and the other labels allow. With no room, it is left out.
export function label(text, point, colour) {
  const short = text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL)}…` : text;
  const width = pen.measureText(short).width + 12;
  const [x, y] = toStage(point);
  if (x < -width || x > canvas.clientWidth || y > canvas.clientHeight) return;
  const left = Math.max(0, Math.min(x, canvas.clientWidth - width));
  const isFree = (top) => plates.every(([u, v, across]) => Math.abs(top - v) > labelHeight || left > u + across || u > left + width);
  const top = LABEL_ROWS.map((row) => Math.max(0, y + row * (labelHeight + 2))).find(isFree);
  if (top === undefined) return;
  plates.push([left, top, width]);
  pen.fillStyle = colour;
  pen.fillRect(left, top, width, labelHeight);
  pen.fillRect(Math.max(left, x), top, 1.5, y - top); // a stem down to its point
  const [red, green, blue] = pen.fillStyle.match(/\w\w/g).map((digits) => parseInt(digits, 16)); // it reads back as #rrggbb
  pen.fillStyle = 0.299 * red + 0.587 * green + 0.114 * blue > 110 ? "#000" : "#fff";
  pen.fillText(short, left + 6, top + labelHeight / 2 + 1);
}
