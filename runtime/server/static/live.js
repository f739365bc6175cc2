// The live page. Each module below keeps one part of it in step with state.js.
import "./status.js";
import "./legend.js";
import "./verdict.js";
import "./rules.js";
import "./history.js";
import { follow } from "./feed.js";
import { placesScene } from "./place-editor.js";
import { addScene } from "./stage.js";
import { onUpdate, state } from "./state.js";
import { watchingScene } from "./watching.js";

addScene(watchingScene);
addScene(placesScene);
follow();

// A server that teaches has files of its own, which add their parts to this page.
let teaching = null;
onUpdate(() => state.status?.teach && (teaching ??= import("./teach/page/mount.js")));
