// What the page knows. Every part changes it, then calls update(), and every part redraws itself from it.
const chosen = new URLSearchParams(location.hash.slice(1)); // kept in the address, for reloads and bookmarks

export const state = {
  status: null, // the server's last answer
  silent: false, // whether the server has stopped answering
  camera: chosen.get("camera"), // the chosen camera's name, or null for the first
  view: chosen.get("view") ?? "live", // or "history"
  shown: null, // the newest picture, with its image and the legend of the step that made it
  notice: "", // why the user's last action failed
  frame: null, // a still picture that teaching has put on the stage, in place of the live one
  draft: null, // the shapes and rules, while they are being edited
};

const renderers = [];
const lastRenderers = [];
let scheduled = false;

export const onUpdate = (render) => renderers.push(render);
export const afterUpdate = (render) => lastRenderers.push(render);

export function update() {
  scheduled = false;
  for (const render of [...renderers, ...lastRenderers]) render();
}

// For events that come faster than the screen.
export function updateSoon() {
  if (!scheduled) requestAnimationFrame(update);
  scheduled = true;
}

// Wraps what a user sets off, so that a failure is shown and never lost.
export function action(work) {
  return async (...inputs) => {
    state.notice = "";
    try {
      const finished = work(...inputs);
      update();
      await finished;
    } catch (error) {
      state.notice = error.message;
    }
    update();
  };
}

export const isLive = () => !state.silent && Boolean(state.shown) && state.status.source?.stale === false;
export const chosenCamera = () =>
  state.status?.cameras.find(({ name }) => name === state.camera) ?? state.status?.cameras[0];
