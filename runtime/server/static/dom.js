// Names are the user's text, so they reach the page only through textContent and value.
// Nothing is replaced unless it has changed, so that a selection and the keyboard's focus survive each update.
export const element = (id) => document.getElementById(id);
export const fromTemplate = (id) => element(id).content.firstElementChild.cloneNode(true);
export const plural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

export function make(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function setText(node, text) {
  if (node.textContent !== String(text)) node.textContent = text;
}

export function setValue(input, value) {
  if (input.value !== String(value)) input.value = value;
}

export function show(id, visible) {
  element(id).hidden = !visible;
}

const rowsOf = new WeakMap();

// Keeps one row for each item, in order. `create` is called once for a row, and `render` on every update.
export function syncRows(parent, items, { template, key = (item) => item, create, render }) {
  const old = rowsOf.get(parent) ?? new Map();
  const rows = new Map(items.map((item) => [key(item), old.get(key(item))]));
  for (const [id, row] of old) if (!rows.has(id)) row.remove();
  items.forEach((item, index) => {
    const id = key(item);
    if (!rows.get(id)) {
      rows.set(id, fromTemplate(template));
      create?.(rows.get(id), id);
    }
    const row = rows.get(id);
    if (parent.children[index] !== row) parent.insertBefore(row, parent.children[index] ?? null);
    render(row, item);
  });
  rowsOf.set(parent, rows);
}

// A function that does its work only when one of its inputs has changed.
export function whenChanged() {
  let last = [];
  return (inputs, work) => {
    if (inputs.length === last.length && inputs.every((input, index) => input === last[index])) return;
    last = inputs;
    work();
  };
}
