// Builds the form field of a setting from its schema. Each function returns {element, read}, and `read` takes the
// form's values and returns the setting as the API takes it.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { settingsOf } from "../../core/schema.js";
import {
  checkbox, entriesOf, field, fields, growingTextArea, input, numberInput, numberOf, select, textArea,
} from "./controls.js";
import { named } from "./problems.js";

export const KEEPS_SAVED = "Saved. Type to replace it.";

/** For the field of a saved secret, which the API keeps only for the host that it was saved for. */
export function askAgain(control, isOtherHost) {
  control.required = isOtherHost;
  control.placeholder = isOtherHost ? "Give it again" : KEEPS_SAVED;
}

const isNumber = ({ type }) => type === "number" || type === "integer";

/** Returns the values of fields that are given by name. */
export const readAll = (named, values) =>
  Object.fromEntries(Object.entries(named).map(([name, { read }]) => [name, read(values)]));

/** Is null while all of its fields are empty. The group's placeholder, if it has one, replaces theirs. */
function groupField(setting, value, path) {
  const members = Object.fromEntries(Object.values(settingsOf(setting)).map((each) => [each.name, settingField(
    { ...each, "x-placeholder": setting["x-placeholder"] ?? each["x-placeholder"] },
    value?.[each.name],
    { path: `${path}.${each.name}` })]));
  return {
    element: fields(Object.values(members).map(({ element }) => element)),
    read(values) {
      const given = Object.entries(readAll(members, values)).filter(([, each]) => each !== null);
      return given.length ? Object.fromEntries(given) : null;
    },
  };
}

/**
 * `path` is the control's name in the form and in the API.
 * With `isSaved`, the server has a secret, which an empty field keeps.
 * With `trim: false`, spaces around the text are part of the value.
 * With `inLines`, a list has a line for each entry. With `keepsSpaces`, a space does not end an entry.
 * With `isPem`, a text has several lines, and is sent as it was pasted.
 * `labelOf` gives the label of a choice.
 */
export function settingField(setting, value, options = {}) {
  const { path = setting.name, isSaved = value === HIDDEN, required = false, trim = true } = options;
  const { labelOf = (choice) => choice } = options;
  const usual = setting.default ?? setting["x-fallback"];
  const placeholder = setting["x-placeholder"] ?? usual;
  const labelled = (control, parse, hint = setting.description) => ({
    element: named(field(setting.title, control, hint), path, setting.title),
    read: (values) => parse(values[path]),
  });
  const orDefault = (given) => given ?? setting.default ?? null;

  if (setting.properties) return groupField(setting, value, path);
  if (setting.type === "boolean") {
    const box = checkbox(path, value ?? usual, setting.title);
    const element = h("div", { class: "field" }, box, setting.description && h("small", null, setting.description));
    return { element: named(element, path, setting.title), read: (values) => Boolean(values[path]) };
  }
  if (setting.enum) {
    const blank = usual == null ? [["", placeholder ?? (required ? "Choose one" : "None")]] : [];
    const choices = [...new Set([...setting.enum, value].filter(Boolean))]; // A later release may have saved another.
    const control = select(path, value ?? usual, [...blank, ...choices.map((each) => [each, labelOf(each)])]);
    return labelled(Object.assign(control, { required }), (text) => text || null);
  }
  if (isNumber(setting)) return labelled(numberInput(path, value, placeholder), (text) => orDefault(numberOf(text)));
  if (options.keepsSpaces) {
    const control = growingTextArea(value?.join("\n") ?? "", { name: path, rows: 1, placeholder, "data-usual": true });
    return labelled(control, (text) => entriesOf(text, value ?? []), `One a line. ${setting.description}`);
  }
  if (setting.type === "array") {
    const control = options.inLines
      ? growingTextArea(value?.join("\n") ?? "", { name: path, required, placeholder: "One a line" })
      : input(path, value?.join(", "));
    return labelled(control, (text) => text.split(/[\s,;]+/).filter(Boolean));
  }
  const keepsSecret = setting["x-secret"] && isSaved;
  const shown = setting["x-secret"] && value === HIDDEN ? "" : value;
  const attributes = {
    required,
    placeholder: keepsSecret ? KEEPS_SAVED : placeholder,
    "data-example": setting["x-metavar"] === "JMESPATH",
  };
  const empty = keepsSecret ? HIDDEN : orDefault(null);
  if (options.isPem) {
    const control = textArea(path, shown, { ...attributes, rows: 4, wrap: "off", autocomplete: "off" });
    return labelled(control, (text) => (text.trim() ? text : empty));
  }
  return labelled(input(path, shown, attributes), (text) => (trim ? text.trim() : text) || empty);
}
