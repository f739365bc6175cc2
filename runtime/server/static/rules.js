// A camera's rules, in words.
import { element, setText, show, syncRows } from "./dom.js";
import { capital } from "./figures.js";
import { chosenCamera, onUpdate, state } from "./state.js";

export const LIMITS = {
  unfamiliarity: "Scoring above",
  longer_than: "Longer than",
  shorter_than: "Shorter than",
  larger_than: "Area over",
  smaller_than: "Area under",
  more_than: "Count over",
  fewer_than: "Count under",
};
export const LENGTHS = ["longer_than", "shorter_than"];
export const AREAS = ["larger_than", "smaller_than"];

const number = (value) => (Number.isFinite(value) ? value : "…");

// Two limits that leave a gap are a tolerance, outside of which a part fails.
function describeSizes(rule, [above, below], unit) {
  const limits = [above, below].filter((key) => key in rule).map((key) => `${key.replace("_", " ")} ${number(rule[key])} ${unit}`);
  return limits.join(rule[below] <= rule[above] ? " or " : " and ");
}

export function describeRule(rule, zone) {
  const classes = rule.classes?.join(" or ");
  if (rule.allow) return `${capital(classes || "any object")} may be on a good part.`;
  const unit = rule.unit ?? "px";
  const sizes = [describeSizes(rule, LENGTHS, unit), describeSizes(rule, AREAS, unit === "mm" ? "mm²" : unit)];
  const which = [sizes.filter(Boolean).join(", and "), zone && `in ${zone}`].filter(Boolean).map((words) => ` ${words}`).join("");
  if ("unfamiliarity" in rule) return `Fails on an unfamiliar place${which}, with a score above ${number(rule.unfamiliarity)}.`;
  const counts = ["more_than", "fewer_than"].filter((key) => key in rule).map((key) => `${key.replace("_", " ")} ${number(rule[key])}`);
  return counts.length ? `Fails with ${counts.join(" or ")} ${classes || "objects"}${which}.` : `Fails on any ${classes || "object"}${which}.`;
}

onUpdate(() => {
  const camera = chosenCamera();
  show("rules", camera && state.status.step && !state.frame && !state.draft);
  if (!camera) return;
  syncRows(element("rule-list"), camera.rules, {
    template: "rule-row",
    key: ({ name }) => name,
    render(row, rule) {
      setText(row.querySelector(".name"), rule.name);
      setText(row.querySelector("p"), describeRule(rule, rule.zone));
    },
  });
  const any = camera.rules.length > 0;
  const withGoodParts = `A part fails on anything unfamiliar or named${any ? " that no rule speaks of" : ""}.`;
  const without = any ? "" : "Say what fails a part: by class, zone, count or size.";
  setText(element("rules-note"), state.shown?.picture.unfamiliarity == null ? without : withGoodParts);
  setText(element("edit-rules"), any ? "Change" : "Set");
});
