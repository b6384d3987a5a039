// A date and time. The browser gives half of one no value, so the field says that it is not in use.
import { h } from "../../core/dom.js";
import { toLocalInput } from "../../core/format.js";
import { announceEdit, field, input } from "./controls.js";

export function momentField(label, name, moment) {
  const control = input(name, toLocalInput(moment), { type: "datetime-local", max: "9999-12-31T23:59" });
  const message = h("small", { class: "warn toned", role: "status", hidden: true },
    "Fill in both the date and the time. Until then, this is not applied.");
  const element = field(label, control);
  element.classList.add("moment");
  element.append(message);

  // Typing half a date into an empty field fires no input event.
  control.onkeyup = control.onblur = () => {
    if (message.hidden === control.validity.badInput) announceEdit(control);
  };
  control.oninput = () => (message.hidden = !control.validity.badInput);
  return element;
}
