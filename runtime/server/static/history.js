// What a camera counted and judged by hour, shift and day, and when it could not.
import { address, forCamera, request } from "./api.js";
import { drawChart, seriesOf, totalOf } from "./chart.js";
import { element, make, setText, setValue, show, syncRows, whenChanged } from "./dom.js";
import { capital, duration, moment, renderChips, renderFigures, setTone, sum, verdictFigures, whole } from "./figures.js";
import { action, chosenCamera, onUpdate, state, update } from "./state.js";

const REFRESH_SECONDS = 15;
const ANSWER_SECONDS = 20;
const choice = { by: "hour", from: "", to: "", series: null }; // without dates, the server chooses the latest
let loaded = null; // {query, history, recent} or {query, problem}
let turn = 0;
const [ifAsked, ifLoaded] = [whenChanged(), whenChanged()];

const queryOf = ({ name }) =>
  `${forCamera(name)}&by=${choice.by}${choice.from && `&from=${choice.from}&to=${choice.to}`}`;

async function load(query, camera) {
  const get = (path) => request("GET", path, undefined, ANSWER_SECONDS);
  const answer = await Promise.all([get(`history?${query}`), get(`verdicts?${forCamera(camera)}&limit=20`)]).then(
    ([history, { verdicts }]) => ({ history, recent: verdicts }),
    ({ message }) => ({ problem: message }),
  );
  if (query === queryOf(chosenCamera())) loaded = { query, ...answer };
  update();
}

function renderSummary(history, series) {
  const figures = series.flatMap(({ name, key, parts }) => {
    const totals = parts.map(({ columns }) => sum(history.periods.map((period) => totalOf(period, columns))));
    if (key === "verdict") return verdictFigures(Object.fromEntries(parts.map(({ measure }, index) => [measure, totals[index]])));
    return parts.map(({ title }, index) => ({ title: `${name}: ${title.toLowerCase()}`, value: whole(totals[index]) }));
  });
  for (const [title, key, tone] of [["Down", "down", null], ["Could not judge", "cannot_judge", "cannot judge"]]) {
    const seconds = sum(history.periods.map((period) => period[key]));
    figures.push({ title, value: seconds ? duration(seconds) : "Never", tone: seconds ? tone : null });
  }
  renderFigures(element("history-figures"), figures);
}

function renderTable({ columns, periods }, series) {
  const shown = [...columns.keys()].filter((index) => columns[index].kind !== "verdict" || series[0]?.key === "verdict");
  const title = ({ place, class: name, measure }) => [place, name ? `${name}, ${measure}` : capital(measure)].filter(Boolean).join("\n");
  const cell = (number, write) => make("td", { className: number ? "" : "zero", textContent: number ? write(number) : "0" });
  const titles = ["Period", "Time\ndown", "Time it could\nnot judge", "Doubts", ...shown.map((index) => title(columns[index]))];
  const rows = periods.toReversed().map(({ label, values, down, cannot_judge: unjudged, doubts }) => [
    make("td", { textContent: label }),
    cell(down, duration),
    cell(unjudged, duration),
    cell(doubts, whole),
    ...shown.map((index) => cell(values[index], whole)),
  ]);
  const head = titles.map((textContent) => make("th", { textContent, scope: "col" }));
  element("periods").replaceChildren(...[head, ...rows].map((cells) => make("tr", {}, cells)));
}

// Each entry is {tone, when, reason}.
function renderLog(id, entries) {
  syncRows(element(id), entries, {
    template: "log-row",
    render(row, { tone, when, reason }) {
      [capital(tone), when, reason ?? ""].forEach((text, index) => setText(row.children[index], text));
      setTone(row, tone);
    },
  });
}

function render({ history, recent }) {
  const series = seriesOf(history);
  const chosen = series.find(({ key }) => key === choice.series) ?? series[0];
  const chips = series.map(({ key, name }) => ({ key, text: name, pressed: key === chosen.key }));
  renderChips(element("series"), chips, action((key) => (choice.series = key)));
  renderSummary(history, series);
  drawChart(history, chosen);
  renderTable(history, series);
  renderLog("outages", history.outages.map(({ state: tone, start, end, reason }) => {
    const lasted = duration((Date.parse(end) - Date.parse(start)) / 1000);
    return { tone, reason, when: `${start.slice(0, 16).replace("T", " ")}, for ${lasted}` };
  }));
  renderLog("recent", recent.map(({ number, time, verdict, reason }) => ({ tone: verdict, reason, when: `Part ${whole(number)}, ${moment(time)}` })));
  show("no-outages", !history.outages.length);
  show("recent-title", recent.length);
  setText(element("history-zone"), `Periods are in the station's time, ${history.timezone}.`);
  for (const end of ["from", "to"]) if (document.activeElement !== element(`history-${end}`)) setValue(element(`history-${end}`), history[end]);
}

for (const button of element("history-by").children) {
  button.addEventListener("click", action(() => Object.assign(choice, { by: button.dataset.by, from: "", to: "" })));
}
for (const end of ["from", "to"]) {
  element(`history-${end}`).addEventListener("change", action(() => {
    const [from, to] = [element("history-from").value, element("history-to").value].sort();
    if (from) Object.assign(choice, { from, to });
  }));
}
setInterval(() => (turn++, update()), 1000 * REFRESH_SECONDS);

onUpdate(() => {
  const camera = chosenCamera();
  const open = Boolean(camera) && state.view === "history";
  show("history", open);
  show("live", !open);
  ifAsked([open, open && queryOf(camera), turn], () => open && load(queryOf(camera), camera.name));
  if (!open) return;
  for (const button of element("history-by").children) button.ariaPressed = button.dataset.by === choice.by;
  element("history-csv").href = address(`history?${queryOf(camera)}&format=csv`);
  const current = loaded?.query === queryOf(camera) ? loaded : null;
  element("history").classList.toggle("waiting", !current?.history);
  setText(element("history-problem"), current?.problem ?? "");
  if (current?.history) ifLoaded([current, choice.series], () => render(current));
});
