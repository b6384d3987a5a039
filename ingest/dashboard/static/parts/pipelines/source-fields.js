// The fields of a provider preset. Each provider shows only the settings that it takes.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { merged, same } from "../../core/merge.js";
import { pipelineSchema, settingsOf } from "../../core/schema.js";
import { field, fields, select } from "../forms/controls.js";
import { named } from "../forms/problems.js";
import { readAll, settingField } from "../forms/setting-fields.js";
import { isSaved, secretList } from "./secret-list.js";

const WIDE = ["topics", "signedText"];

const providers = () => pipelineSchema().source["x-providers"];

export const providerName = (source) =>
  (source ? providers()[source.provider]?.title ?? source.provider : "Any sender");

/** Returns by name the fields of the settings that a provider takes beside its secret. */
function providerFields(provider, shown, saved) {
  const { required, optional, fallbacks } = providers()[provider];
  const schemas = settingsOf(pipelineSchema().source);
  return Object.fromEntries([...required, ...optional].map((name) => {
    const setting = { ...schemas[name], "x-fallback": fallbacks[name] ?? schemas[name]["x-fallback"] };
    // A required setting may be empty if its pattern allows that: some senders use an empty user name.
    const mayBeEmpty = required.includes(name) && setting.pattern && new RegExp(setting.pattern).test("");
    const isRequired = required.includes(name) && !mayBeEmpty;
    const options = { isSaved: name in saved, required: isRequired, trim: false, inLines: true };
    return [name, settingField(mayBeEmpty ? { ...setting, default: "" } : setting, shown[name], options)];
  }));
}

/** `stored` is the source that the server has. */
export function sourceFields(source, stored) {
  const choices = Object.entries(providers()).map(([provider, { title }]) => [provider, title])
    .sort(([, a], [, b]) => a.localeCompare(b, "en"));
  const chosen = select("provider", source?.provider, [["", "None: accept any sender"], ...choices]);
  const settings = named(h("div", { class: "stack" }), "source", "The provider");
  let secrets, taken;
  chosen.onchange = () => {
    settings.hidden = !chosen.value;
    if (!chosen.value) return settings.replaceChildren();
    const [given, saved] = [source, stored].map((each) => (each?.provider === chosen.value ? each : {}));
    secrets = providers()[chosen.value].takesSecret ? secretList([given.secret ?? saved.secret ?? []].flat()) : null;
    taken = providerFields(chosen.value, given.provider ? given : saved, saved);
    const { true: wide = [], false: narrow = [] } = Object.groupBy(Object.keys(taken), (name) => WIDE.includes(name));
    const elementsOf = (names) => names.map((name) => taken[name].element);
    settings.replaceChildren(...(secrets ? [secrets.element] : []), fields(elementsOf(narrow)), ...elementsOf(wide));
  };
  chosen.onchange();

  function read(values, readSecret = secrets?.read) {
    if (!values.provider) return null;
    const typed = { provider: values.provider, ...(secrets && { secret: readSecret() }) };
    // The server keeps a saved verify token that is left out.
    const given = Object.entries(readAll(taken, values)).filter(([, value]) => value !== null && value !== HIDDEN);
    return { ...typed, ...Object.fromEntries(given) };
  }

  return {
    element: [field("Provider", chosen, "A preset checks signatures, answers handshakes and spots repeats."), settings],
    read,
    /** A dry run checks no signature, so it needs no secret. */
    readForDryRun: (values) => read(values, () => HIDDEN),
  };
}

/**
 * Merges the user's changes to a source into a newer version. The user's removal of a saved secret is dropped, because
 * saved secrets are known only by position, and the newer version may have moved them.
 */
export function rebasedSource(base, mine, theirs) {
  if (same(mine, base)) return { source: theirs };
  if (!mine) return { source: null };
  if (!mine.secret) return { source: mine.provider === theirs?.provider ? merged(base, mine, theirs) : mine };
  const added = mine.secret.filter((secret) => !isSaved(secret));
  if (mine.provider !== theirs?.provider) return { source: { ...mine, secret: added } };
  const removed = base?.provider === mine.provider && base.secret.some((secret) => !mine.secret.includes(secret));
  return {
    source: { ...merged(base, mine, theirs), secret: [...theirs.secret, ...added] },
    remark: removed && "The saved secrets may have changed, so all are listed again. Remove again any that must go.",
  };
}
