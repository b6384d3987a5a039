// The form of one action's config, built from its schema. What the user leaves alone keeps its text and its place.
import { h } from "../../core/dom.js";
import { Exact, indented, membersOf, objectOf, typedJson } from "../../core/exact-json.js";
import { row } from "../blocks.js";
import { checkbox, entriesOf, field, growingTextArea, input } from "../forms/controls.js";
import { named, readAt } from "../forms/problems.js";
import { constantList } from "./constant-list.js";

// A field takes a setting and its value as Exact, if the config has one. It returns {element, state, read}. `state`
// returns text that changes with every edit, and `read` returns the value, or undefined to leave the setting out.

function textField(setting, text, parse, controlOf = growingTextArea) {
  const control = controlOf(text ?? "", { placeholder: setting["x-placeholder"], required: setting.isRequired });
  return {
    element: field(setting.title, control, setting.description),
    state: () => control.value,
    read: () => (control.value.trim() ? readAt(control, () => parse(control.value)) : undefined),
  };
}

const expressionField = (setting, value) => textField(setting, value && JSON.parse(value.text), (text) => text.trim());

const lineField = (setting, value) => textField(setting, value && JSON.parse(value.text), (text) => text.trim(),
  (text, attributes) => input(null, text, attributes));

/** White space around a template is part of what it builds, and counts in an error's position. */
const templateField = (setting, value) => textField(setting, value && JSON.parse(value.text), (text) => text,
  (text, attributes) => growingTextArea(text, { ...attributes, rows: 6 }));

function jsonField(setting, value) {
  const isUnset = !value || (setting.default === null && value.text === "null");
  return textField(setting, isUnset ? "" : indented(value.text), (text) => typedJson(text, setting.title));
}

function listField(setting, value) {
  const saved = value ? JSON.parse(value.text) : [];
  return textField({ ...setting, description: `One a line. ${setting.description}` }, saved.join("\n"),
    (text) => entriesOf(text, saved));
}

function switchField(setting, value) {
  const element = checkbox(null, value?.text === "true", setting.title);
  return { element, state: () => String(element.control.checked), read: () => element.control.checked || undefined };
}

const FIELDS = { string: expressionField, array: listField, boolean: switchField };
const BY_NAME = new Map([["template", templateField], ["contentType", lineField]]);
const fieldFor = ({ name, type, propertyNames }) =>
  (propertyNames ? constantList : (type === "string" && BY_NAME.get(name)) || (FIELDS[type] ?? jsonField));

/** Makes a field's `read` return `value` itself for as long as the field is as it was opened. */
function keepingUntouched({ element, state, read }, value) {
  const opened = state();
  const isTouched = () => state() !== opened;
  return { element, isTouched, read: () => (isTouched() ? read() : value) };
}

/** `schema` is that of a built-in action. A member that it lacks gets a JSON field, so that it can be removed. */
export function configFields(schema, config) {
  const members = membersOf(config);
  const unknown = [...members.keys()].filter((name) => !schema.settings.some((each) => each.name === name))
    .map((name) => ({ name, title: name, description: "This release does not know it. Empty it to remove it." }));
  const parts = [...schema.settings, ...unknown].map((setting) => {
    const value = members.get(setting.name);
    const part = keepingUntouched(fieldFor(setting)(setting, value), value);
    named(part.element, `config.${setting.name}`, setting.title);
    return { ...part, setting };
  });
  const { true: switches, false: others = [] } = Object.groupBy(parts, ({ setting }) => setting.type === "boolean");
  const elementsOf = (some) => some.map(({ element }) => element);
  return {
    element: h("div", { class: "stack" }, elementsOf(others), switches && row(elementsOf(switches))),
    read() {
      if (!parts.some(({ isTouched }) => isTouched())) return config;
      return objectOf(new Map([...members, ...parts.map(({ setting, read }) => [setting.name, read()])]));
    },
  };
}

/** A plug-in declares no schema, so its config is typed as JSON. */
export function pluginConfigField(config) {
  const setting = { title: "Config", description: "A JSON object." };
  const { element, read } = keepingUntouched(jsonField(setting, config), config);
  return { element: named(element, "config", "Config"), read: () => read() ?? new Exact("{}") };
}
