// Rows of a form that the user adds and removes.
import { h } from "../../core/dom.js";
import { announceEdit, button, removeButton } from "./controls.js";

/** Adds a row with a Remove button, and returns it. `focusAfter` gets the focus when the row is removed. */
export function addEntry(list, name, content, focusAfter) {
  const item = h("li", null, content, removeButton(name, () => {
    item.remove();
    focusAfter.focus();
    announceEdit(list);
  }));
  return list.appendChild(item);
}

/** `add` returns the new row, whose first field gets the focus. */
export const addButton = (label, add) => button(label, () => add().querySelector("input").focus(), { class: "small" });
