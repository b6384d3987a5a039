// Labelled fields, and forms and buttons that say why their work failed.
import { h } from "../../core/dom.js";
import { notify } from "../../core/notices.js";
import { clearProblems, invalidControls, problemsOf, showProblems } from "./problems.js";

const MOST_ROWS = 14;
const TYPING_REST_MS = 200;

let fieldCount = 0;

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" },
    h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

export const fields = (...children) => h("div", { class: "fields" }, children);

/** Holds fields that are not always shown. */
export const section = (attributes, ...children) => h("fieldset", attributes, children);

/** The fields of a hidden section are neither checked nor among the form's values. */
export function showSection(element, isShown) {
  element.hidden = element.disabled = !isShown;
}

export const fold = (title, isOpen, ...children) =>
  h("details", { class: "folded", open: isOpen }, h("summary", null, title), h("div", { class: "stack" }, children));

/** Several controls under one label. */
export const group = (label, ...children) =>
  h("div", { class: "field", role: "group", "aria-label": label }, h("b", null, label), children);

export const input = (name, value, attributes) =>
  h("input", { name, value, autocomplete: "off", spellcheck: "false", ...attributes });

export const numberInput = (name, value, placeholder) =>
  input(name, value, { type: "number", step: "any", min: 0, placeholder });

export const textArea = (name, value, attributes) =>
  h("textarea", { name, rows: 3, spellcheck: "false", ...attributes }, value);

/** Is as tall as its lines, and at least `rows`. Unless it is given a name, it is not among a form's values. */
export function growingTextArea(value, attributes) {
  const control = textArea(null, value, attributes);
  const leastRows = attributes?.rows ?? 2;
  control.oninput = () => (control.rows = Math.min(MOST_ROWS, Math.max(leastRows, control.value.split("\n").length)));
  control.oninput();
  return control;
}

/** Each choice is [value, label]. */
export const select = (name, chosen, choices) =>
  h("select", { name }, choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

export const checkbox = (name, checked, label) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);

export const submitButton = (label, style = "primary") => h("button", { class: style }, label);

export const removeButton = (name, onclick) =>
  h("button", { type: "button", class: "quiet small", "aria-label": `Remove ${name}`, onclick }, "Remove");

/** Tells those who follow a form's input events of an edit that was not typed, such as a removed row. */
export const announceEdit = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** Returns an input handler that runs `work` once no key has come for a moment. */
export function whenTypingRests(work) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, TYPING_REST_MS);
  };
}

/** A typed line is split at commas and semicolons. A saved entry is not, because it may hold those. */
export const entriesOf = (text, saved) => text.split("\n")
  .flatMap((line) => (saved.includes(line) ? line : line.split(/[,;]/).map((entry) => entry.trim()))).filter(Boolean);

export const valuesOf = (element) => Object.fromEntries(new FormData(element));
export const numberOf = (text) => (text ? Number(text) : null);

/** The work of a double click's first click may be over before its second, so being busy does not stop that one. */
const isSecondClick = (event) => event.detail > 1;

/** Runs one piece of work at a time for an element. */
async function whileBusy(element, work, onFailure) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onFailure(error);
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * `submit` gets the values by name. What it throws is shown beside the fields that it is about. The rest, with the
 * error's `remark` if it has one, is shown above the last child, which holds the buttons.
 */
export function form(submit, ...children) {
  const callout = h("p", { class: "callout bad", role: "alert", hidden: true });
  const element = h("form", { class: "stack", novalidate: true }, children.slice(0, -1), callout, children.at(-1));

  function show(problems, remark) {
    callout.textContent = [remark, ...showProblems(problems)].filter(Boolean).join(" ");
    callout.hidden = !callout.textContent;
    if (!problems.some(({ place }) => place)) callout.scrollIntoView({ block: "nearest" });
  }

  function checkAndSubmit() {
    callout.hidden = true;
    clearProblems(element);
    const invalid = invalidControls(element);
    return invalid.length ? show(invalid) : submit(valuesOf(element));
  }

  element.addEventListener("click", (event) => {
    if (event.target.type === "submit" && isSecondClick(event)) event.preventDefault();
  });
  element.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(element, checkAndSubmit, (error) => show(problemsOf(error, element), error.remark));
  };
  return element;
}

export function button(label, work, attributes) {
  const onclick = (event) =>
    isSecondClick(event) || whileBusy(event.currentTarget, work, ({ message }) => notify(message, "bad"));
  return h("button", { type: "button", onclick, ...attributes }, label);
}
