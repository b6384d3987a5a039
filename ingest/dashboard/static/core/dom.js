// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

const SVG_TAGS = new Set(["svg", "path", "line"]);
const nodesOf = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Makes an element's content equal to `children`, touching only what differs, so that focus, selection, scrolling
 * and open details outlast a refresh. Elements with a data-key are matched by it, and the others by position.
 */
export function update(element, ...children) {
  updateChildren(element, h("div", null, children));
}

const keyOf = (node) => node.dataset?.key;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function updateChildren(parent, wanted) {
  const keyed = new Map([...parent.children].filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = [...parent.childNodes].filter((node) => !keyOf(node));
  const nodes = [...wanted.childNodes].map((fresh) => {
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : unkeyed.shift();
    return old?.nodeName === fresh.nodeName ? updateNode(old, fresh) : fresh;
  });
  const kept = new Set(nodes);
  for (const old of [...parent.childNodes].filter((node) => !kept.has(node))) {
    // A row that newer ones pushed off the page stays for as long as the user is on it.
    if (old.nodeName !== "TR" || !(old.contains(document.activeElement) || isSelected(old))) old.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    while (next && !kept.has(next) && node.parentNode === parent) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function updateNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return old;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  updateChildren(old, fresh);
  return old;
}
