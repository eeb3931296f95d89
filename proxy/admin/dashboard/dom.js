// Builds and updates elements. Text goes in only as text nodes, so nothing that a model wrote is ever markup.

export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value != null && value !== false) node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const drawn = new WeakMap();
const FOCUSABLE = "a, button, summary";

// Makes `parent` show `parts`, each [key, draw, ...data]. A part whose data are unchanged keeps its element, so a poll
// disturbs no selection, open line or focus.
export function sync(parent, parts) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  let successor = null;
  for (const [key, draw, ...data] of parts.filter(Boolean)) {
    const state = JSON.stringify(data);
    const old = before.get(key);
    const node = old?.state === state ? old.node : draw(...data);
    if (old && "open" in node) node.open = old.node.open;
    if (old?.node.contains(focused)) successor = node === old.node ? focused : counterpart(focused, old.node, node);
    after.set(key, { state, node });
  }
  for (const [key, { node }] of before) if (after.get(key)?.node !== node) node.remove();
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
  // The focus stays where it was, or else near: on the list that the focused part has left.
  if (hadFocus && !parent.contains(document.activeElement)) (successor ?? parent).focus({ preventScroll: true });
}

function counterpart(focused, old, node) {
  return old === focused
    ? node
    : node.querySelectorAll(FOCUSABLE)[[...old.querySelectorAll(FOCUSABLE)].indexOf(focused)];
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
