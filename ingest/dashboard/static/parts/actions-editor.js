// Edits a pipeline's actions. Each config stays the text that was typed.
import { h } from "../core/dom.js";
import { indented, typedJson } from "../core/exact-json.js";
import { muted, row } from "./blocks.js";
import { input, textArea } from "./forms.js";

const BUILT_IN = new Map([
  ["validate", ["Fails a job that lacks a field", '{"requiredFields":["id"]}']],
  ["mask", ["Hides values, at any depth", '{"fields":["password"]}']],
  ["transform", ["Changes case, or trims", '{"fields":["email"],"lowercase":true}']],
  ["enrich", ["Adds fields", '{"addTimestamp":true,"addRequestId":true}']],
  ["filter", ["Goes on only if the JMESPath holds", `{"when":"body.status == 'paid'"}`]],
  ["reshape", ["Builds a new body with JMESPath", '{"expression":"{text: body.message}"}']],
]);

export function actionsEditor(actions) {
  const list = h("ol", { class: "actions" });
  const adders = row(muted("Add"), [...BUILT_IN.keys(), ""].map((type) =>
    h("button",
      { type: "button", class: "small", "aria-label": `Add ${type || "plug-in"}`, onclick: () => addNew(type) },
      type || "plug-in")));

  function addNew(type) {
    add(type, BUILT_IN.get(type)?.[1] ?? "{}").querySelector("input:not([type=hidden]), textarea").focus();
  }

  function add(type, configText) {
    const [text, purpose] = [indented(configText), BUILT_IN.get(type)?.[0]];
    const control = (label, sign, onclick) =>
      h("button", { type: "button", class: "quiet small", "aria-label": label, title: label, onclick }, sign);
    const remove = () => {
      item.remove();
      adders.querySelector("button").focus();
    };
    // The neighbour is moved instead of this action, so that the pressed button keeps the focus.
    const item = h("li", null,
      h("header", null,
        input(null, type, purpose ? { type: "hidden" } : { "aria-label": "Plug-in name", placeholder: "Plug-in name" }),
        purpose && [h("b", null, type), muted(purpose)],
        row(
          control("Move up", "↑", () => item.previousSibling && item.after(item.previousSibling)),
          control("Move down", "↓", () => item.nextSibling && item.before(item.nextSibling)),
          control("Remove", "✕", remove))),
      textArea(null, text,
        { rows: Math.min(14, text.split("\n").length), "aria-label": `Config of ${type || "plug-in"}` }));
    return list.appendChild(item);
  }

  for (const { type, config } of actions) add(type, config.text);
  return {
    element: h("div", { class: "stack" },
      list, h("p", { class: "muted no-actions" }, "With no action, every body passes through byte for byte."), adders),
    read: () => [...list.children].map((item, index) => ({
      type: item.querySelector("input").value.trim(),
      config: typedJson(item.querySelector("textarea").value, `The config of action ${index + 1}`),
    })),
  };
}
