// The form for each rule of the draft. A rule has a key for each of its limits, and none for the others.
import { element, setText, setValue, syncRows } from "./dom.js";
import { freeName } from "./draft.js";
import { renderChips } from "./figures.js";
import { AREAS, describeRule, LENGTHS, LIMITS } from "./rules.js";
import { action, onUpdate, state } from "./state.js";

const UNFAMILIAR = Symbol("unfamiliar");
const COUNTS = ["more_than", "fewer_than"];
const SIZES = [...LENGTHS, ...AREAS];

function toggle(item, choice) {
  if (choice === UNFAMILIAR) {
    if ("unfamiliarity" in item) return delete item.unfamiliarity;
    for (const key of [...COUNTS, "allow"]) delete item[key];
    return Object.assign(item, { classes: [], unfamiliarity: 1 });
  }
  delete item.unfamiliarity;
  item.classes = item.classes.includes(choice) ? item.classes.filter((name) => name !== choice) : [...item.classes, choice];
}

// Also for a name that the model lacks, so that it can be taken off.
export function renderClassChips(parent, item, more = []) {
  const names = new Set([...state.status.legend.map(({ name }) => name), ...item.classes]);
  const chips = [...names].map((name) => ({ key: name, text: name, pressed: item.classes.includes(name) }));
  renderChips(parent, [...chips, ...more], action((choice) => toggle(item, choice)));
}

// Each option is [value, text].
function renderOptions(select, options, chosen) {
  syncRows(select, options, {
    template: "option",
    key: ([value]) => value,
    create: (option, value) => (option.value = value),
    render: (option, [, text]) => setText(option, text),
  });
  setValue(select, chosen);
}

function addLimit(rule, key) {
  if (key !== "allow") return (rule[key] = NaN);
  for (const limit of Object.keys(LIMITS)) delete rule[limit];
  Object.assign(rule, { allow: true, zone: null });
}

function createRule(row, rule) {
  const { rules, zones } = state.draft;
  const on = (selector, event, work) => row.querySelector(selector).addEventListener(event, action(work));
  on("input", "input", ({ target }) => (rule.name = target.value));
  on(".remove", "click", () => rules.splice(rules.indexOf(rule), 1));
  on(".zone", "change", ({ target }) => (rule.zone = zones[target.value] ?? null));
  on(".add", "change", ({ target }) => {
    if (!SIZES.some((key) => key in rule)) rule.unit = state.draft.scale ? "mm" : "px";
    addLimit(rule, target.value);
  });
}

function renderLimits(list, rule) {
  syncRows(list, [...Object.keys(LIMITS).filter((key) => key in rule), ...(rule.allow ? ["allow"] : [])], {
    template: "limit-draft",
    create(row, key) {
      const [input, unit] = [row.querySelector("input"), row.querySelector("select")];
      setText(row.querySelector("span"), LIMITS[key] ?? "Never fails a part");
      setText(unit.firstElementChild, AREAS.includes(key) ? "mm²" : "mm");
      Object.assign(input, { hidden: key === "allow", value: Number.isFinite(rule[key]) ? rule[key] : "" });
      unit.hidden = !SIZES.includes(key);
      input.addEventListener("input", action(() => (rule[key] = input.valueAsNumber)));
      unit.addEventListener("change", action(() => (rule.unit = unit.value)));
      row.querySelector("button").addEventListener("click", action(() => delete rule[key]));
    },
    render: (row) => setValue(row.querySelector("select"), rule.unit),
  });
}

function renderRule(row, rule) {
  const { zones } = state.draft;
  const unfamiliar = "unfamiliarity" in rule;
  const offered = unfamiliar || state.shown?.picture.unfamiliarity != null;
  setValue(row.querySelector("input"), rule.name);
  renderClassChips(row.querySelector(".chips"), rule, offered ? [{ key: UNFAMILIAR, text: "Unfamiliar", pressed: unfamiliar }] : []);
  renderLimits(row.querySelector(".limits"), rule);

  const gone = rule.zone && !zones.includes(rule.zone) ? [[-1, `${rule.zone.name} (gone)`]] : [];
  const places = [["", "Anywhere"], ...zones.map(({ name }, index) => [index, `In ${name}`]), ...gone];
  renderOptions(row.querySelector(".zone"), places, rule.zone ? zones.indexOf(rule.zone) : "");
  const keys = [...(state.status.task === "classification" ? [] : SIZES), ...(unfamiliar ? [] : COUNTS)];
  const limits = keys.filter((key) => !(key in rule)).map((key) => [key, LIMITS[key]]);
  renderOptions(row.querySelector(".add"), [["", "Add a limit…"], ...limits, ...(unfamiliar ? [] : [["allow", "Allow it"]])], "");
  row.querySelector(".add").parentElement.hidden = Boolean(rule.allow);
  setText(row.querySelector("p"), describeRule(rule, rule.zone?.name));
}

element("new-rule").addEventListener("click", async () => {
  const { rules } = state.draft;
  await action(() => rules.push({ name: freeName("Rule", rules), classes: [], zone: null, unit: "px" }))();
  element("rule-drafts").lastElementChild.scrollIntoView({ block: "center" });
});

onUpdate(() => {
  syncRows(element("rule-drafts"), state.draft?.rules ?? [], { template: "rule-draft", create: createRule, render: renderRule });
});
