// Labelled fields, and forms and buttons that say why their work failed.
import { h } from "../core/dom.js";
import { notify } from "../core/notices.js";

let fieldCount = 0;

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" },
    h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

export const fields = (...children) => h("div", { class: "fields" }, children);

/** Several controls under one label. */
export const group = (label, ...children) =>
  h("div", { class: "field", role: "group", "aria-label": label }, h("b", null, label), children);

export const input = (name, value, attributes) =>
  h("input", { name, value, autocomplete: "off", spellcheck: "false", ...attributes });

export const numberInput = (name, value, placeholder) =>
  input(name, value, { type: "number", step: "any", min: 0, placeholder });

export const textArea = (name, value, attributes) =>
  h("textarea", { name, rows: 3, spellcheck: "false", ...attributes }, value);

/** Each choice is [value, label]. */
export const select = (name, chosen, choices) =>
  h("select", { name }, choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

export const checkbox = (name, checked, label) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);

export const submitButton = (label, style = "primary") => h("button", { class: style }, label);

export const removeButton = (name, onclick) =>
  h("button", { type: "button", class: "quiet small", "aria-label": `Remove ${name}`, onclick }, "Remove");

export const valuesOf = (element) => Object.fromEntries(new FormData(element));
export const numberOf = (text) => (text ? Number(text) : null);

/** Runs one piece of work at a time for an element, so a double click sends one request. */
async function whileBusy(element, work, onFailure) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onFailure(error.message);
  } finally {
    element.ariaBusy = null;
  }
}

/** `submit` gets the values by name. What it throws is shown above the last child, which holds the buttons. */
export function form(submit, ...children) {
  const problem = h("p", { class: "callout bad", role: "alert", hidden: true });
  const element = h("form", { class: "stack" }, children.slice(0, -1), problem, children.at(-1));
  element.onsubmit = (event) => {
    event.preventDefault();
    problem.hidden = true;
    whileBusy(element, () => submit(valuesOf(element)), (message) => {
      Object.assign(problem, { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
    });
  };
  return element;
}

export function button(label, work, attributes) {
  const onclick = (event) => whileBusy(event.currentTarget, work, (message) => notify(message, "bad"));
  return h("button", { type: "button", onclick, ...attributes }, label);
}
