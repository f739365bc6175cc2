// Masks as runs: the lengths of the stretches outside and inside, by turns, row by row.
export const isEmpty = (runs) => !runs.some((length, index) => index % 2 && length);

export function forEachRun(runs, visit) {
  let start = 0;
  runs.forEach((length, index) => {
    if (index % 2) visit(start, start + length);
    start += length;
  });
}

export function unpack(runs, { width, height }) {
  const mask = new Uint8Array(width * height);
  forEachRun(runs, (start, end) => mask.fill(1, start, end));
  return mask;
}

export function pack(mask) {
  const runs = [];
  for (let start = 0, inside = 0; start < mask.length; inside ^= 1) {
    const change = mask.indexOf(inside ^ 1, start);
    const end = change < 0 ? mask.length : change;
    runs.push(end - start);
    start = end;
  }
  return runs;
}

// Visits the pixels of a rim inside the mask, which is thick enough to be seen when the whole frame is shown.
export function forEachEdge(runs, frame, visit) {
  const [mask, rim] = [unpack(runs, frame), Math.ceil(frame.width / 500)];
  const offsets = [-rim, rim, -rim * frame.width, rim * frame.width];
  forEachRun(runs, (start, end) => {
    for (let place = start; place < end; place++) if (offsets.some((offset) => !mask[place + offset])) visit(place);
  });
}

export function contains(runs, [x, y], { width }) {
  const place = Math.floor(y) * width + Math.floor(x);
  let found = false;
  forEachRun(runs, (start, end) => (found ||= start <= place && place < end));
  return found;
}

export const area = (runs) => runs.reduce((sum, length, index) => sum + (index % 2) * length, 0);

// A pixel inside the mask, in the middle of one of its middle runs.
export function innerPoint(runs, { width }) {
  const middles = [];
  forEachRun(runs, (start, end) => end > start && middles.push((start + end) >> 1));
  const place = middles[middles.length >> 1];
  return [place % width, Math.floor(place / width)];
}

export const topPoint = (runs, { width }) => [runs[0] % width, Math.floor(runs[0] / width)];

// Applies to `runs` the change from one outline to the next, so that what was painted by hand stays.
export function withChange(runs, before, after, frame) {
  const [mask, was, is] = [runs, before, after].map((each) => unpack(each, frame));
  for (let place = 0; place < mask.length; place++) if (was[place] !== is[place]) mask[place] = is[place];
  return pack(mask);
}

export function withStroke(runs, points, radius, value, frame) {
  const mask = unpack(runs, frame);
  function stamp(x, y) {
    for (let row = Math.max(0, Math.floor(y - radius)); row < Math.min(frame.height, y + radius); row++) {
      const half = Math.sqrt(Math.max(0, radius ** 2 - (row + 0.5 - y) ** 2));
      const [left, right] = [x - half, x + half].map((edge) => Math.min(frame.width, Math.max(0, Math.round(edge))));
      mask.fill(value, row * frame.width + left, row * frame.width + right);
    }
  }
  points.forEach(([x, y], index) => {
    const [fromX, fromY] = points[Math.max(0, index - 1)];
    const stamps = Math.ceil((3 * Math.hypot(x - fromX, y - fromY)) / radius) || 1;
    for (let step = 1; step <= stamps; step++) stamp(fromX + ((x - fromX) * step) / stamps, fromY + ((y - fromY) * step) / stamps);
  });
  return pack(mask);
}
