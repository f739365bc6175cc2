// Adds teaching to the live page. The markup comes first, since the modules look for their elements as they load.
import { headers, send } from "../../api.js";
import { state } from "../../state.js";

// Tells this tab from another teacher's, also after a reload.
headers["cil-teacher"] = sessionStorage.teacher ??= crypto.getRandomValues(new Uint32Array(4)).join("-");

Object.assign(state, {
  teach: null, // the answer of GET /teach
  frames: [], // the pictures to teach from, of which state.frame is one
  loss: "", // why the last ones are gone, if the teacher did not ask for that
  saveProblem: "", // why the server lacks the newest marks
});

const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "teach/page/teach.css" });
const styled = new Promise((resume) => (style.onload = style.onerror = resume));
document.head.append(style);

const parts = document.createElement("template");
parts.innerHTML = await (await send("GET", "teach/page/parts.html")).text();
await styled;
for (const part of parts.content.children) document.querySelector(part.dataset.after).after(part.content);
await import("./start.js");
