// Numbers, times and lists as the page writes them, and the rows that several cards share.
import { setText, syncRows } from "./dom.js";

export const VERDICTS = ["pass", "fail", "cannot judge"];
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const whole = (number) => Math.round(number).toLocaleString("en");
export const short = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 6 });
export const sum = (numbers) => Object.values(numbers).reduce((total, number) => total + number, 0);
export const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
export const moment = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const listCounts = (counts, between = ", ") =>
  Object.entries(counts ?? {}).flatMap(([name, count]) => (count ? [`${whole(count)} ${name}`] : [])).join(between);

export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.ceil(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${whole(Math.floor(minutes / 60))} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

export function setTone(node, tone) {
  if (tone) node.dataset.tone = tone;
  else delete node.dataset.tone;
}

// Each figure is {title, value, detail, tone}.
export function renderFigures(list, figures) {
  syncRows(list, figures, {
    template: "figure",
    key: ({ title }) => title,
    render(row, { title, value, detail = "", tone }) {
      [title, value, detail].forEach((text, index) => setText(row.children[index], text));
      setTone(row, tone);
    },
  });
}

export function verdictFigures(counts) {
  const all = sum(counts);
  return VERDICTS.map((verdict) => {
    const count = counts[verdict] ?? 0;
    return { title: capital(verdict), value: whole(count), detail: all ? percent(count / all) : "", tone: count ? verdict : null };
  });
}

// Each chip is {key, text, pressed}.
export function renderChips(parent, chips, choose) {
  syncRows(parent, chips, {
    template: "chip",
    key: ({ key }) => key,
    create: (chip, key) => chip.addEventListener("click", () => choose(key)),
    render(chip, { text, pressed }) {
      setText(chip.firstElementChild, text);
      chip.ariaPressed = pressed;
    },
  });
}
