// The header, the cameras' tabs, and all that says whether the picture is live.
import { element, setText, show, syncRows } from "./dom.js";
import { short } from "./figures.js";
import { fitted } from "./places.js";
import { action, chosenCamera, isLive, onUpdate, state } from "./state.js";
import { distance } from "./viewport.js";

function choose(changes) {
  Object.assign(state, changes);
  location.replace(`#${new URLSearchParams({ camera: state.camera ?? chosenCamera().name, view: state.view })}`);
}

const chooseCamera = action((camera) => choose({ camera, frame: null, ...(camera !== chosenCamera().name && { shown: null }) }));
for (const tab of element("views").children) tab.addEventListener("click", action(() => choose({ view: tab.dataset.view })));

function describeFrame(camera) {
  if (!state.shown || state.frame || !camera) return "";
  const { width, height } = state.shown.picture;
  const known = fitted(camera, state.shown.picture).scale;
  const pixel = known && `${short(known.mm / distance(...known.points))} mm a pixel`;
  return [`${width} × ${height}`, pixel, camera.source].filter(Boolean).join(" · ");
}

function renderCameras({ cameras }) {
  syncRows(element("cameras"), cameras.length > 1 ? cameras : [], {
    template: "camera-tab",
    key: ({ name }) => name,
    create: (tab, name) => tab.addEventListener("click", () => chooseCamera(name)),
    render(tab, camera) {
      setText(tab.querySelector("bdi"), camera.name);
      tab.ariaPressed = camera === chosenCamera();
      tab.classList.toggle("down", Boolean(state.silent) || camera.stale);
      tab.classList.toggle("unsure", camera.state === "cannot judge");
      tab.title = camera.stale ? "Not live" : camera.state === "cannot judge" ? "Cannot judge" : "";
      tab.disabled = Boolean(state.draft); // the zones in hand belong to this camera
    },
  });
}

function noteOnEmptyStage({ source, teach }) {
  if (state.frame || state.shown) return "";
  if (source) return `Waiting for ${source.name}`;
  if (teach) return "There is no camera. Drop photos here to teach from them.";
  return "There is no source. Start cil serve with --source to see frames here, or POST an image to /predict.";
}

onUpdate(() => {
  const { status, silent, frame, shown, notice } = state;
  setText(element("problems"), silent || (status?.problems ?? []).join("\n"));
  if (notice !== element("notice").textContent) {
    setText(element("notice"), notice);
    if (notice) element("notice").scrollIntoView({ block: "nearest" });
  }
  if (!status) return;
  setText(element("step"), status.step || "–");
  setText(element("hash"), status.model_hash?.slice(0, 12) ?? "–");
  setText(element("engine"), status.engine ?? "–");
  setText(element("rate"), isLive() ? status.source.frames_per_second.toFixed(1) : "–");
  setText(element("dropped"), status.source?.dropped.toLocaleString("en") ?? "–");
  setText(element("note"), noteOnEmptyStage(status));
  const stale = !frame && !isLive();
  setText(element("badge"), frame ? "Frozen" : shown ? (stale ? "Not live" : "Live") : "");
  element("badge").className = frame ? "frozen" : stale ? "stale" : "";
  element("view").classList.toggle("stale", stale);
  show("zoom", frame || shown);
  setText(element("frame-size"), describeFrame(chosenCamera()));
  show("bar", status.teach || state.draft);
  show("views", status.cameras.length);
  for (const tab of element("views").children) tab.ariaPressed = tab.dataset.view === state.view;
  renderCameras(status);
});
