// Edits something that is stored: sends only what the user changed, and never over a version that they have not seen.
import { call } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { Exact } from "../../core/exact-json.js";
import { changedFields, merged, same } from "../../core/merge.js";
import { notify } from "../../core/notices.js";
import { announceEdit, form, valuesOf } from "./controls.js";
import { KEEPS_SAVED } from "./setting-fields.js";
import { guardUnsaved } from "./unsaved.js";

const CHANGED_MEANWHILE = 412;

function described(value) {
  if (value instanceof Exact) return value.text;
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value !== "object") return String(value);
  const parts = Array.isArray(value)
    ? value.map(described)
    : Object.entries(value ?? {}).filter(([, each]) => each !== null).map(([key, each]) => `${key} ${described(each)}`);
  return parts.join(", ") || "none";
}

const differences = (kind, old, fresh) =>
  kind.fields
    .filter(({ name, compared = (version) => version[name] }) => !same(compared(old), compared(fresh)))
    .map(({ name, shown = (version) => version[name], ...rest }) => ({ name, now: described(shown(fresh)), ...rest }));

const conflictNotice = (kind, theirs, mine, remark) => [
  h("b", null, `This ${kind.noun} changed meanwhile, so nothing of yours is saved yet.`),
  h("ul", null,
    theirs.map(({ name, label, now }) =>
      h("li", null, `${label}: now `, h("code", null, now), name in mine && ". You changed this too, so check it.")),
    !theirs.length && h("li", null, "The change is to a hidden value, such as a secret, or it was undone again.")),
  remark && h("p", null, remark),
  h("p", null, "The form now holds your changes on top of the new version. Save again to keep them."),
];

/** For a button's request that carries If-Match. If that is stale, `reload` shows the new version. */
export async function unlessChanged(request, reload) {
  try {
    return await request;
  } catch (error) {
    if (error.status !== CHANGED_MEANWHILE) throw error;
    await reload();
    throw new Error("Nothing was done, because it changed meanwhile. Look it over, and then try again.");
  }
}

/** Returns the fields for reading. Their text can still be selected, which that of a disabled field cannot. */
function readOnly(fields) {
  const element = h("div", { class: "stack read-only" },
    fields, h("p", { class: "muted" }, "Your key may read this, but not change it."));
  for (const each of element.querySelectorAll(".row:has(> button):not(:has(input, textarea)), button")) each.remove();
  for (const control of element.querySelectorAll("input, textarea, select")) {
    control[control.matches("select, [type=checkbox]") ? "disabled" : "readOnly"] = true;
    if (control.placeholder === KEEPS_SAVED) control.placeholder = "Hidden";
    // An example would read as the value.
    else if (control.matches("textarea[placeholder]:not([data-usual]), [data-example]")) control.placeholder = "None";
  }
  return element;
}

/**
 * `kind` is PIPELINE or SUBSCRIBER. `fieldsOf(settings, stored)` returns {element, read, rebased}: the fields filled
 * with `settings`, a function from the form's values to settings, and optionally one that corrects a merge.
 * `check(changes)` returns the changes to send, or null to send nothing.
 * If the key may not edit, it returns only an element with the fields, and a `catchUp` that does nothing.
 */
export function editor({ kind, stored, fieldsOf, buttons, check = (changes) => changes, saved }) {
  if (!kind.mayEdit()) return { element: readOnly(fieldsOf(stored, stored).element), catchUp() {} };
  const conflict = h("div", { class: "callout warn conflict", role: "alert", hidden: true });
  const holder = h("div", { class: "stack" });
  const element = form(save, holder, conflict, buttons);
  let fields, base;

  const patch = async (body) => {
    const options = { keep: { [kind.key]: kind.keep }, body, etag: stored.etag };
    return (await call("PATCH", `${kind.path}/${stored.id}`, options))[kind.key];
  };

  // Settings are compared as the fields return them, so that a default which a field fills in is no change.
  function untouched(version) {
    const { element: filled, read } = fieldsOf(version, version);
    return read(valuesOf(h("form", null, filled)));
  }

  const changesIn = (values) => changedFields(base, fields.read(values));

  function show(version, settings = version) {
    [stored, base, fields] = [version, untouched(version), fieldsOf(settings, version)];
    holder.replaceChildren(fields.element);
    announceEdit(holder);
  }

  /** The work replaces the fields, which would lose what is typed meanwhile. They get the focus back afterwards. */
  async function withFieldsLocked(work) {
    const controls = () => [...holder.querySelectorAll("input, textarea, select, button")];
    const focused = controls().indexOf(document.activeElement);
    holder.inert = true;
    try {
      await work();
    } finally {
      holder.inert = false;
      controls()[focused]?.focus();
    }
  }

  async function rebase() {
    const fresh = await kind.read(stored.id);
    const [mine, theirs] = [fields.read(valuesOf(element)), untouched(fresh)];
    const { remark, ...corrected } = fields.rebased?.(base, mine, theirs) ?? {};
    const notice = conflictNotice(kind, differences(kind, stored, fresh), changedFields(base, mine), remark);
    show(fresh, { ...merged(base, mine, theirs), ...corrected });
    conflict.replaceChildren(...notice.filter(Boolean));
    conflict.hidden = false;
    conflict.scrollIntoView({ block: "center" });
  }

  async function save(values) {
    conflict.hidden = true;
    const changes = changesIn(values);
    if (!Object.keys(changes).length) return notify("There is no change to save.");
    const body = await check(changes);
    if (!body) return;
    try {
      await withFieldsLocked(async () => show(await patch(body)));
    } catch (error) {
      if (error.status !== CHANGED_MEANWHILE) throw error;
      return withFieldsLocked(rebase);
    }
    await saved(stored);
  }

  show(stored);
  guardUnsaved(element, () => Object.keys(changesIn(valuesOf(element))).length > 0);
  return {
    element,
    rebase,
    fields: () => fields,
    stored: () => stored,
    /** Call it after a button on the same page has changed the ETag, so that the user's own step is no conflict. */
    async catchUp() {
      const fresh = await kind.read(stored.id);
      if (differences(kind, stored, fresh).every(({ byButton }) => byButton)) stored = fresh;
      announceEdit(element); // A dry run lists the subscribers, which may have changed.
    },
  };
}
