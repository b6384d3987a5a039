// An object as rows, each with a field's path and its value as JSON.
import { h } from "../../core/dom.js";
import { membersOf, objectOf, typedJson } from "../../core/exact-json.js";
import { row } from "../blocks.js";
import { group, input } from "../forms/controls.js";
import { addButton, addEntry } from "../forms/entry-list.js";
import { FieldError } from "../forms/problems.js";

export function constantList(setting, value) {
  const list = h("ul", { class: "entries" });
  const adder = addButton("Add a constant", () => add("", ""));
  const rows = () => [...list.children].map((item) => [...item.querySelectorAll("input")]);

  const add = (path, text) => addEntry(list, "constant", [
    input(null, path, { "aria-label": "Constant's field", placeholder: "meta.source", class: "mono" }),
    input(null, text, { "aria-label": "Constant's value", placeholder: '"shop"', class: "mono" }),
  ], adder);

  function read() {
    const constants = new Map();
    for (const [path, json] of rows()) {
      const name = path.value === path.defaultValue ? path.value : path.value.trim();
      if (!name && !json.value.trim()) continue;
      if (!name) throw new FieldError(path, "A constant has a value but no field.");
      if (constants.has(name)) throw new FieldError(path, `The constant ${name} is given twice. Remove one of them.`);
      try {
        constants.set(name, typedJson(json.value));
      } catch {
        throw new FieldError(json, `The value of ${name} must be JSON. Text goes in "double quotes".`);
      }
    }
    return constants.size ? objectOf(constants) : undefined;
  }

  for (const [path, { text }] of value ? membersOf(value) : []) add(path, text);
  return {
    element: group(setting.title, list, row(adder, h("small", null, setting.description))),
    state: () => JSON.stringify(rows().flat().map((box) => box.value)),
    read,
  };
}
