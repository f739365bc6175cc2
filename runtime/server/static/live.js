// The live page. Each module below keeps one part of it in step with state.js.
import "./status.js";
import "./legend.js";
import "./class-editor.js";
import "./filmstrip.js";
import "./job.js";
import "./mark-list.js";
import "./teach-panel.js";
import { invitation } from "./capture.js";
import { followTeaching } from "./desk.js";
import { follow } from "./feed.js";
import { frozenScene } from "./frozen.js";
import { placesScene } from "./place-editor.js";
import { showScenes } from "./stage.js";
import { watchingScene } from "./watching.js";

showScenes([frozenScene, placesScene, watchingScene(invitation)]);
follow();
followTeaching();
