// Edits a list of actions: adds, removes and reorders them, each with the form of its config.
import { h } from "../../core/dom.js";
import { Exact } from "../../core/exact-json.js";
import { actionSchemas } from "../../core/schema.js";
import { muted, row } from "../blocks.js";
import { announceEdit, field, input } from "../forms/controls.js";
import { named } from "../forms/problems.js";
import { configFields, pluginConfigField } from "./config-fields.js";

const PLUGIN = "plug-in";
const PASSES_THROUGH = "With no action, every body passes through byte for byte.";

/** Returns {name, purpose, element, read}. A type that is not built in is a plug-in's name. */
function actionForm({ type, config }) {
  const schema = actionSchemas().get(type);
  if (schema) {
    const { element, read } = configFields(schema, config);
    return { name: type, purpose: schema.description, element, read: () => ({ type, config: read() }) };
  }
  const [name, { element, read }] = [input(null, type, { required: true }), pluginConfigField(config)];
  return {
    name: PLUGIN,
    purpose: "Calls an installed package.",
    element: h("div", { class: "stack" }, named(field("Plug-in name", name), "type", "Plug-in name"), element),
    read: () => ({ type: name.value.trim(), config: read() }),
  };
}

const control = (label, sign, onclick) =>
  h("button", { type: "button", class: "quiet small", "aria-label": label, title: label, onclick }, sign);

/** `none` says what having no action means. */
export function actionsEditor(actions, { none = PASSES_THROUGH, hint } = {}) {
  const list = h("div", { class: "actions" });
  const forms = new WeakMap();
  const adder = (name, type) =>
    h("button", { type: "button", class: "small", "aria-label": `Add ${name}`, onclick: () => addNew(type) }, name);
  const adders = row(muted("Add"), [...actionSchemas().keys()].map((type) => adder(type, type)), adder(PLUGIN, ""));

  function renumber() {
    for (const [index, item] of [...list.children].entries()) {
      named(item, `[${index}]`, `Action ${index + 1}`).ariaLabel = `Action ${index + 1}: ${forms.get(item).name}`;
      const [up, down] = item.querySelectorAll("header button");
      [up.ariaDisabled, down.ariaDisabled] = [!item.previousSibling, !item.nextSibling];
    }
  }

  function rearranged() {
    renumber();
    announceEdit(list);
  }

  function addNew(type) {
    add({ type, config: new Exact("{}") }).querySelector(".stack :is(input, textarea, button)").focus();
    rearranged();
  }

  function add(action) {
    const form = actionForm(action);
    function remove() {
      (item.nextSibling ?? item.previousSibling ?? adders).querySelector("button").focus();
      item.remove();
      rearranged();
    }
    // The neighbour is moved instead of this action, so that the pressed button keeps the focus.
    const move = (neighbour, side) => ({ currentTarget }) => {
      if (!item[neighbour]) return;
      item[side](item[neighbour]);
      currentTarget.scrollIntoView({ block: "nearest" });
      rearranged();
    };
    const item = h("div", { class: "action", role: "group", "data-context": true },
      h("header", null, h("b", null, form.name), muted(form.purpose),
        row(
          control("Move up", "↑", move("previousSibling", "after")),
          control("Move down", "↓", move("nextSibling", "before")),
          control("Remove", "✕", remove))),
      form.element);
    forms.set(item, form);
    return list.appendChild(item);
  }

  actions.forEach(add);
  renumber();
  const element = h("div", { class: "stack" },
    hint && h("small", null, hint), list, h("p", { class: "muted no-actions" }, none), adders);
  return {
    element: named(element, "actions", "The list of actions"),
    read: () => [...list.children].map((item) => forms.get(item).read()),
  };
}
