// The history as stacked bars, with a strip below each for the time that was lost.
import { element, make, setText, syncRows } from "./dom.js";
import { capital, duration, setTone, sum, whole } from "./figures.js";

const PARTS = {
  entries: { title: "Entered", tone: "first" },
  forward: { title: "With the arrow", tone: "first" },
  backward: { title: "Against it", tone: "second" },
};
const TICK_WIDTH = 90; // pixels that a period's name needs

export const totalOf = (period, columns) => sum(columns.map((index) => period.values[index]));

// One for the verdicts, if there are any, and one for each zone and line, with its classes added up.
export function seriesOf({ columns, periods }) {
  const series = new Map();
  columns.forEach(({ kind, place, measure }, index) => {
    if (measure === "seconds") return;
    const key = kind === "verdict" ? kind : `${kind} ${place}`;
    if (!series.has(key)) series.set(key, { key, name: place ?? "Parts", parts: [] });
    const { parts } = series.get(key);
    if (!parts.some((part) => part.measure === measure)) {
      parts.push({ measure, title: capital(measure), tone: measure, ...PARTS[measure], columns: [] });
    }
    parts.find((part) => part.measure === measure).columns.push(index);
  });
  const judged = series.get("verdict")?.parts.some(({ columns }) => periods.some((period) => totalOf(period, columns)));
  if (!judged && series.size > 1) series.delete("verdict");
  return [...series.values()];
}

function piece(tone, side, share) {
  const node = make("div");
  setTone(node, tone);
  node.style[side] = share ? `max(2px, ${100 * share}%)` : 0; // so that one failure in a thousand shows
  return node;
}

function tick(label, { by, from, to }) {
  return by === "hour" && from === to ? label.slice(11) : label.slice(5);
}

export function drawChart(history, series) {
  const { periods } = history;
  const parts = series?.parts ?? [];
  const counts = periods.map((period) => parts.map(({ columns }) => totalOf(period, columns)));
  const top = Math.max(1, ...counts.map(sum));
  const every = Math.ceil((periods.length * TICK_WIDTH) / element("chart").clientWidth);
  const bars = periods.map((period, index) => {
    const seconds = (Date.parse(period.end) - Date.parse(period.start)) / 1000;
    const lost = [["down", period.down], ["cannot judge", period.cannot_judge]];
    const facts = [
      ...parts.map(({ title }, part) => `${title}: ${whole(counts[index][part])}`),
      ...lost.filter(([, time]) => time).map(([cause, time]) => `${capital(cause)} for ${duration(time)}`),
    ];
    const named = index % every === 0 && index + every <= Math.max(every, periods.length);
    return make("li", { title: [period.label, ...facts].join("\n") }, [
      make("div", { className: "stack" }, parts.map(({ tone }, part) => piece(tone, "height", counts[index][part] / top))),
      make("div", { className: "uptime" }, lost.map(([tone, time]) => piece(tone, "width", time / seconds))),
      make("div", { className: "tick", textContent: named ? tick(period.label, history) : "" }),
    ]);
  });
  element("bars").style.setProperty("--bars", periods.length);
  element("bars").replaceChildren(...bars);
  setText(element("chart-top"), whole(top));
  const strip = [{ title: "Cannot judge", tone: "cannot judge" }, { title: "Down", tone: "down" }];
  syncRows(element("chart-key"), [...parts, ...strip.filter(({ tone }) => !parts.some((part) => part.tone === tone))], {
    template: "key-row",
    render(row, { title, tone }) {
      setText(row.lastElementChild, title);
      setTone(row, tone);
    },
  });
}
