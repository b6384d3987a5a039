// Modal dialogs. The browser keeps the focus inside, closes on Escape and gives the focus back.
import { h } from "../core/dom.js";
import { form, submitButton } from "./forms/controls.js";

/** What `work` returns to keep its dialog open without an error. */
export const STAY_OPEN = Symbol();

/** With `confirm`, it has a button of that name, which runs `work` and closes the dialog unless that fails. */
export function openDialog({ title, content, confirm, work, danger = false, dismiss = confirm ? "Cancel" : "Close" }) {
  const close = () => dialog.close();
  const submit = async (values) => {
    if ((await work?.(values)) !== STAY_OPEN) close();
  };
  const buttons = h("div", { class: "row end" },
    h("button", { type: "button", onclick: close }, dismiss),
    confirm && submitButton(confirm, danger ? "primary danger" : "primary"));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    form(submit, h("h2", null, title), typeof content === "string" ? h("p", null, content) : content, buttons));
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** Resolves to whether the user confirmed. */
export const ask = (question) => new Promise((resolve) => {
  openDialog({ ...question, work: () => resolve(true) }).addEventListener("close", () => resolve(false));
});
