// A subscriber's settings as form fields. Only those that fit the kind of destination are shown.
import { h } from "../../core/dom.js";
import { same } from "../../core/merge.js";
import { subscriberSchema } from "../../core/schema.js";
import { isOtherHost } from "../../core/urls.js";
import { actionsEditor } from "../actions/editor.js";
import { fields, fold, section, showSection } from "../forms/controls.js";
import { FieldError } from "../forms/problems.js";
import { settingField } from "../forms/setting-fields.js";
import { guardUnsaved } from "../forms/unsaved.js";
import { credentialFields, isCredential } from "./credential-fields.js";
import { destinationFields, fits, kindOf, urlsIn } from "./destination-fields.js";
import { headerList } from "./header-list.js";

// An inner list is one row of fields. A setting that is named nowhere joins those that are always shown.
const ALWAYS_SHOWN = ["exchange", "routingKey", "expiresAfterIdleSeconds", "name", "eventTypes"];
const FOLDS = {
  "Condition, order, limits and retries":
    ["when", "ordered", "orderKey", ["timeoutSeconds", "maxConcurrency", "ratePerSecond"], "retry"],
  "Headers and authentication": ["method", "headers", "auth", "tls", "signAs"],
  "Its own actions": ["actions"],
};
const NO_ACTIONS = "With none, it gets the pipeline's result.";
// The API's help says which kind of destination these are for, which the form shows by itself.
const HELP = {
  exchange: null,
  routingKey: "Without an exchange, it is the queue's name.",
  expiresAfterIdleSeconds: "It is deleted, with its backlog, once nobody has pulled for this long.",
};

/** Typing into the text field ticks the box, and clearing the box empties the text field. */
function linkToSwitch(textField, switchField) {
  const [text, box] = [textField, switchField].map(({ element }) => element.querySelector("input"));
  text.addEventListener("input", () => (box.checked ||= Boolean(text.value.trim())));
  box.addEventListener("change", () => box.checked || (text.value = ""));
}

function fieldOf(setting, value, saved) {
  const { name, description } = setting;
  if (name === "headers") return headerList(value ?? {}, saved ?? {});
  if (name === "actions") return actionsEditor(value ?? [], { none: NO_ACTIONS, hint: description });
  if (isCredential(setting)) return credentialFields(setting, value, saved);
  return settingField({ ...setting, description: name in HELP ? HELP[name] : description }, value,
    { keepsSpaces: name === "eventTypes" });
}

const isSet = (setting, value) => value != null && value !== "" && !same(value, setting.default);

const isEdited = (box) =>
  (box.type === "checkbox" ? box.checked !== box.defaultChecked : box.value !== box.defaultValue);

/** `stored` is absent for a new subscriber. */
export function subscriberFields(settings = {}, stored = undefined) {
  const schemas = Object.values(subscriberSchema()).filter((each) => !each["x-state"] && each.name !== "pull");
  const destination = destinationFields(settings, stored);
  const parts = Object.fromEntries(schemas.map((each) => {
    const part = fieldOf(each, settings[each.name], stored?.[each.name]);
    return [each.name, { ...part, holder: section(null, part.element), isSet: isSet(each, settings[each.name]) }];
  }));
  for (const { name, "x-turns-on": target } of schemas) if (target) linkToSwitch(parts[name], parts[target]);

  const laidOut = (names) => names.map((each) => (Array.isArray(each) ? fields(laidOut(each)) : parts[each].holder));
  const placed = [ALWAYS_SHOWN, Object.values(FOLDS)].flat(Infinity);
  const warning = h("p", { class: "callout warn", role: "status" });
  const element = h("div", { class: "stack", oninput: followDestination },
    destination.element,
    warning,
    laidOut([...ALWAYS_SHOWN, ...Object.keys(parts).filter((name) => !placed.includes(name))]),
    Object.entries(FOLDS).map(([title, names]) =>
      fold(title, names.flat().some((name) => parts[name].isSet), laidOut(names))));

  function followDestination() {
    const kind = destination.kind();
    const hasMoved = Boolean(stored)
      && (kind !== kindOf(stored) || isOtherHost(stored.displayUrl, destination.typedUrl()));
    for (const [name, part] of Object.entries(parts)) {
      showSection(part.holder, fits(name, kind));
      part.setHostChanged?.(hasMoved);
    }
    const lost = schemas.filter((each) => !fits(each.name, kind) && isSet(each, stored?.[each.name]));
    warning.hidden = !lost.length;
    warning.textContent = !lost.length ? ""
      : `Saving removes what this destination does not take: ${lost.map(({ title }) => title).join(", ")}.`;
  }

  followDestination();
  if (!stored) {
    guardUnsaved(element, () =>
      parts.actions.read().length > 0 || [...element.querySelectorAll("input, textarea")].some(isEdited));
  }

  return {
    element,
    readActions: parts.actions.read,
    read(values) {
      const valueOf = ({ name, default: usual }) => (fits(name, destination.kind()) ? parts[name].read(values) : usual);
      const read = { ...destination.read(), ...Object.fromEntries(schemas.map((each) => [each.name, valueOf(each)])) };
      if (!stored && read.name && urlsIn(read).length > 1) {
        throw new FieldError(parts.name.element, "A name is for one subscriber. Give one URL, or no name.");
      }
      return read;
    },
    /** A merge would keep a part of a group that the user has removed, if someone else changed that part. */
    rebased: (base, mine) => Object.fromEntries(schemas.filter(isCredential)
      .filter(({ name }) => base[name] && !mine[name]).map(({ name }) => [name, null])),
  };
}
