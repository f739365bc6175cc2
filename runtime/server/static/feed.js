// Asks for the next picture when the last one is drawn, so a slow browser sees fewer frames and never old ones.
import { forCamera, pause, request } from "./api.js";
import { state, update } from "./state.js";

const SILENCE_SECONDS = 3; // the server answers within a second, with or without a new picture
const GIVE_UP_SECONDS = 15;

function fallSilent(reason) {
  state.silent = `${reason} Trying again.`;
  update();
}

async function fetchNext() {
  const camera = state.camera;
  const path = `live.json?${forCamera(camera)}&after=${state.shown?.picture.frame ?? 0}`;
  const status = await request("GET", path, undefined, GIVE_UP_SECONDS);
  const { picture, legend } = status;
  const image = new Image();
  if (picture) {
    image.src = `data:image/jpeg;base64,${picture.jpeg}`;
    await image.decode();
  }
  if (camera !== state.camera) return;
  if (picture) state.shown = { image, picture, legend };
  Object.assign(state, { status, silent: false });
}

export async function follow() {
  for (;;) {
    const alarm = setTimeout(fallSilent, 1000 * SILENCE_SECONDS, "The server does not answer.");
    try {
      await fetchNext().finally(() => clearTimeout(alarm));
    } catch (error) {
      // The server was started again with other cameras. A draft waits for its own.
      if (error.status === 404 && !state.draft) Object.assign(state, { camera: null, shown: null });
      fallSilent(error.message);
      await pause(1);
    }
    update();
    // While the live picture is not seen, the device has better things to do than to encode it.
    for (let waits = 0; (state.frame || state.view === "history") && waits < 10; waits++) await pause(0.1);
    await new Promise(requestAnimationFrame); // a hidden tab asks for nothing
  }
}
