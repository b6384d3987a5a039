// Shows errors beside their fields, in the words of the fields' labels.
// An element's data-path and those of its ancestors spell its name in the API, as in actions[0].config.when. Its
// data-label is its name for the user.
import { h } from "../../core/dom.js";
import { subscriberSchema } from "../../core/schema.js";

const EDITABLE = "input:not([type=hidden], [readonly]), textarea, select";
const PREDICATE = /^(is|has|must|should|cannot|holds|needs|reads|compares|sets|starts|was) /;

const shown = new Set();
let problemCount = 0;

/** What is wrong with a control, or with a group of them, as a whole sentence. */
export class FieldError extends Error {
  constructor(place, message) {
    super(message);
    this.place = place;
  }
}

/** Returns the result of `read`. An error that it throws is shown at `place`. */
export function readAt(place, read) {
  try {
    return read();
  } catch (error) {
    throw new FieldError(place, error.message);
  }
}

/** Gives an element its name in the API, relative to its ancestors', and its name for the user. Returns it. */
export function named(element, path, label) {
  Object.assign(element.dataset, { path, ...(label && { label }) });
  return element;
}

const labelledIn = (element) => [...element.querySelectorAll("[data-label]")];

function pathOf(element) {
  const parent = element.parentElement?.closest("[data-path]");
  const { path } = element.dataset;
  return parent ? pathOf(parent) + (path.startsWith("[") ? path : `.${path}`) : path;
}

function sentence(subject, message) {
  const plain = message
    .replace(/^(String|List|Dictionary) (?=should)| after validation/g, "")
    .replace(/^should match pattern .*/, "holds a character that is not allowed");
  return `${subject}${PREDICATE.test(plain) ? "" : ":"} ${plain}${/[.?]$/.test(plain) ? "" : "."}`;
}

/** A field of an action is named with that action, because the same label may appear in several. */
function inContext(place, message) {
  const context = place.parentElement?.closest("[data-context]")?.dataset.label;
  return { place, message: context ? `${context}: ${message}` : message };
}

/** The API's message about a group names the group's members. It belongs to the member that it starts with, if any. */
function groupProblem(group, members, message) {
  const member = (name) => members.find(({ dataset }) => dataset.path.split(".").at(-1) === name);
  const [first, ...rest] = message.split(" ");
  const place = member(first) ?? group;
  // Outside an action, a name of one word, such as secret or header, is also used as the plain word.
  const names = group.dataset.context === undefined ? /\b[a-z]+[A-Z]\w+/g : /\w+/g;
  const text = place === group ? message : rest.join(" ");
  const worded = text.replace(names, (name) => member(name)?.dataset.label ?? name);
  return inContext(place, sentence(place.dataset.label, worded));
}

function problemOf({ field, message }, places) {
  const holdsField = ([path]) => field.startsWith(path) && /^($|[.[])/.test(field.slice(path.length));
  const [path, place] = places.filter(holdsField).sort(([a], [b]) => b.length - a.length)[0] ?? [];
  if (!place) {
    const setting = subscriberSchema()[/^subscribers\[[^\]]*\]\.(\w+)/.exec(field)?.[1]];
    return { message: sentence(setting ? `A subscriber's “${setting.title}”` : field, message) };
  }
  const inner = field.slice(path.length).replace(/^\.(config\b\.?)?/, "");
  const members = labelledIn(place);
  if (!inner && members.length) return groupProblem(place, members, message);
  const part = inner.replace(/^\[(\d+)]/, (_, index) => `entry ${Number(index) + 1}`);
  return inContext(place, sentence(place.dataset.label + (part && ` (${part})`), message));
}

/** Returns an error as a list of {message, place}. A problem has no place if no field under `roots` is its own. */
export function problemsOf(error, ...roots) {
  if (error instanceof FieldError) return [inContext(error.place, error.message)];
  const places = roots.flatMap(labelledIn).map((each) => [pathOf(each), each]);
  if (!error.details?.length || !places.length) return [{ message: error.message }];
  return error.details.map((detail) => problemOf(detail, places));
}

/** Returns the problems that the browser finds in a form, such as an empty required field. */
export const invalidControls = (form) =>
  [...form.elements].filter(({ willValidate, validity }) => willValidate && !validity.valid).map((control) => {
    const label = control.ariaLabel ?? control.labels[0]?.textContent ?? "This field";
    const message = control.validity.valueMissing ? "is required" : control.validationMessage;
    return inContext(control, sentence(label, message));
  });

function mark({ place, message }) {
  const isControl = place.matches("input, textarea, select");
  const control = isControl ? place : place.querySelector(EDITABLE) ?? place.querySelector("button");
  const holder = isControl ? place.closest("li, .field") ?? place.parentElement : place;
  const note = h("small", { class: "problem", id: `problem-${++problemCount}` }, message);
  holder.insertBefore(note, holder.querySelector(":scope > small")); // It stands above the field's hint.
  const describedBy = () => control.getAttribute("aria-describedby") ?? "";
  control.setAttribute("aria-describedby", `${note.id} ${describedBy()}`);
  control.ariaInvalid = "true";
  holder.closest("details")?.setAttribute("open", "");
  const marked = {
    holder,
    control,
    message,
    clear() {
      note.remove();
      control.setAttribute("aria-describedby", describedBy().replace(`${note.id} `, ""));
      control.ariaInvalid = null;
      shown.delete(marked);
    },
  };
  shown.add(marked);
  return marked;
}

/** A text area numbers no lines, so the caret is put where a message says that the mistake is. */
function pointAtMistake({ control, message }) {
  const [, line, column = 1] = /mistake in line (\d+)(?:, column (\d+))?/.exec(message) ?? [];
  if (!line || !control.matches("textarea")) return;
  const lines = control.value.split("\n");
  const before = [...lines.slice(0, line - 1), [...lines[line - 1] ?? ""].slice(0, column - 1).join("")];
  const at = before.join("\n").length;
  control.setSelectionRange(at, at);
}

/** Shows the problems that have a place and focuses the first on the page. Returns the messages of the others. */
export function showProblems(problems) {
  const follows = (a, b) => a.control.compareDocumentPosition(b.control) & Node.DOCUMENT_POSITION_PRECEDING;
  const [first] = problems.filter(({ place }) => place).map(mark).sort((a, b) => (follows(a, b) ? 1 : -1));
  if (first) pointAtMistake(first);
  first?.control.focus({ preventScroll: true });
  first?.holder.scrollIntoView({ block: "center" });
  return problems.filter(({ place }) => !place).map(({ message }) => message);
}

/** Removes the problems that stand inside an element or are about a group around it. */
export function clearProblems(element) {
  for (const { holder, clear } of shown) {
    if (element.contains(holder) || holder.contains(element) || !holder.isConnected) clear();
  }
}

addEventListener("input", ({ target }) => clearProblems(target));
