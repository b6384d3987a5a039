// A subscriber's headers. The field of a saved value is empty, and keeps that value for as long as it stays empty.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { row } from "../blocks.js";
import { group, input } from "../forms/controls.js";
import { addButton, addEntry } from "../forms/entry-list.js";
import { FieldError, named } from "../forms/problems.js";
import { askAgain } from "../forms/setting-fields.js";

function readHeader(item) {
  const boxes = [...item.querySelectorAll("input")];
  const [name, value] = boxes.map((box) => box.value.trim());
  if ("saved" in item.dataset) return [name, value || HIDDEN];
  if (value && !name) throw new FieldError(boxes[0], "A header has a value but no name.");
  const wholeLine = !value && /^([^:]+):(.*)$/.exec(name);
  return wholeLine ? [wholeLine[1].trim(), wholeLine[2].trim()] : [name, value];
}

/** Each header is {name, control}. The error is shown at the control of the repeat. */
export function refuseRepeatedHeader(headers) {
  const twice = [...Map.groupBy(headers, ({ name }) => name.toLowerCase()).values()].find(({ length }) => length > 1);
  if (twice) throw new FieldError(twice[1].control, `The header ${twice[0].name} is given twice. Remove one of them.`);
}

/** `saved` are the headers that the server has. */
export function headerList(headers, saved) {
  const list = h("ul", { class: "entries" });
  const warning = h("p", { class: "callout warn", role: "status", hidden: true });
  const adder = addButton("Add a header", () => add("", ""));
  let hostChanged = false;

  function showNeeded() {
    const savedItems = [...list.querySelectorAll("[data-saved]")];
    for (const item of savedItems) askAgain(item.querySelectorAll("input")[1], hostChanged);
    const needed = savedItems.map(readHeader).filter(([, value]) => hostChanged && value === HIDDEN);
    warning.hidden = !needed.length;
    warning.textContent = !needed.length ? "" :
      `Saved values are never sent to another host. Give again, or remove: ${needed.map(([name]) => name).join(", ")}.`;
  }

  function add(name, value) {
    const isSaved = Object.hasOwn(saved, name);
    const item = addEntry(list, `header ${name}`.trim(), [
      input(null, name, { "aria-label": "Header name", placeholder: "Name", readonly: isSaved }),
      input(null, value === HIDDEN ? "" : value,
        { "aria-label": isSaved ? `Value of ${name}` : "Header value", placeholder: "Value" }),
    ], adder);
    item.toggleAttribute("data-saved", isSaved);
    return item;
  }

  for (const [name, value] of Object.entries(headers)) add(name, value);
  list.oninput = showNeeded;
  const hint = h("small", null, "A value is never shown again.");
  return {
    element: named(group("Headers", list, warning, row(adder, hint)), "headers", "The list of headers"),
    setHostChanged(changed) {
      hostChanged = changed;
      showNeeded();
    },
    read() {
      const given = [...list.children].flatMap((item) => {
        const [name, value] = readHeader(item);
        named(item, name, `The header ${name}`);
        return name ? [{ name, value, control: item.querySelector("input") }] : [];
      });
      refuseRepeatedHeader(given);
      return Object.fromEntries(given.map(({ name, value }) => [name, value]));
    },
  };
}
