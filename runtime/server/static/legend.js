// The list of classes, with what the picture holds of each. A class is hidden by its id, which no later class gets.
import { element, setText, show, syncRows } from "./dom.js";
import { listCounts, percent } from "./figures.js";
import { chosenCamera, isLive, onUpdate, state, update } from "./state.js";

const hidden = new Set(JSON.parse(localStorage.hiddenClasses ?? "[]"));
element("opacity").value = localStorage.tint ?? element("opacity").value;

export const isHidden = ({ id }) => hidden.has(id);
export const css = (colour) => `rgb(${colour})`;

// An object is drawn at once, and counted only when it has stayed for a few frames.
const describeCounts = ({ counts, objects }) => listCounts(counts) || (objects.length ? "Counting…" : "Nothing to count");

function createRow(row, id) {
  row.dataset.id = id;
  row.querySelector("input").addEventListener("change", ({ target }) => {
    hidden[target.checked ? "delete" : "add"](id);
    localStorage.hiddenClasses = JSON.stringify([...hidden]);
    update();
  });
}

element("opacity").addEventListener("input", ({ target }) => {
  localStorage.tint = target.value;
  update();
});

onUpdate(() => {
  const { status, frame, draft } = state;
  if (!status) return;
  const picture = isLive() && !frame && chosenCamera()?.state !== "cannot judge" ? state.shown.picture : null;
  const found = picture?.classes ?? [];
  const shares = new Map(found.map(({ value, score, area }) => [value, score ?? area / picture.width / picture.height]));
  syncRows(element("legend"), status.legend, {
    template: "class-row",
    key: ({ id }) => id,
    create: createRow,
    render(row, entry) {
      setText(row.querySelector(".name"), entry.name);
      setText(row.querySelector(".share"), shares.has(entry.value) ? percent(shares.get(entry.value)) : "");
      row.querySelector("input").checked = !isHidden(entry);
      row.querySelector("input").hidden = status.task !== "segmentation";
      row.querySelector(".swatch").style.background = css(entry.colour);
      row.classList.toggle("present", shares.has(entry.value));
    },
  });
  setText(element("counts"), Object.keys(picture?.counts ?? {}).length ? describeCounts(picture) : "");
  const answer = found.find(({ score }) => score !== undefined);
  show("answer", answer);
  setText(element("answer-name"), answer?.class ?? "");
  setText(element("answer-score"), answer ? percent(answer.score) : "");
  show("no-classes", !status.legend.length);
  show("tint", status.task === "segmentation");
  show("classes", !frame && !draft);
});
