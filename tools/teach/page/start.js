// Each module below keeps one part of teaching in step with the page's state.
import { addScene } from "../../stage.js";
import { invitation } from "../../watching.js";
import "./class-editor.js";
import "./filmstrip.js";
import "./good-parts.js";
import "./changes.js";
import "./job.js";
import "./mark-list.js";
import "./review.js";
import "./teach-panel.js";
import { invitationToTeach } from "./capture.js";
import { followTeaching } from "./desk.js";
import { frozenScene } from "./frozen.js";
import { resultScene } from "./result.js";
import { followSuggestions } from "./suggestions.js";

Object.assign(invitation, invitationToTeach);
addScene(frozenScene);
addScene(resultScene);
followTeaching();
followSuggestions();
