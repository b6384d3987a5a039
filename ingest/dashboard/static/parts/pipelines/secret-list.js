// A source's secrets. A saved one can only be kept or removed, so nothing is ever typed next to its placeholder.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { muted, row } from "../blocks.js";
import { group, input } from "../forms/controls.js";
import { addButton, addEntry } from "../forms/entry-list.js";
import { FieldError, named } from "../forms/problems.js";

const SAVED = `${HIDDEN}#`;

export const isSaved = (secret) => secret.startsWith(SAVED);

/** The API returns each saved secret as ***, and takes ***#2 for the second. */
const numbered = (secret, index) => (secret === HIDDEN ? `${SAVED}${index + 1}` : secret);

export function secretList(secrets) {
  const list = h("ul", { class: "entries" });
  const adder = addButton("Add a secret", () => add(""));

  function add(secret) {
    const name = isSaved(secret) ? `Saved secret ${secret.slice(SAVED.length)}` : "Secret";
    const content = isSaved(secret)
      ? [input(null, secret, { type: "hidden" }), h("span", { class: "grow" }, name, muted(" ••••••••"))]
      : input(null, secret, { "aria-label": name, placeholder: "Paste the secret" });
    return addEntry(list, name.toLowerCase(), content, adder);
  }

  list.oninput = () => list.children.length || add("");
  for (const secret of secrets.length ? secrets.map(numbered) : [""]) add(secret);
  const hint = h("small", null, "Any of them passes. To rotate, add the new one, and later remove the old one.");
  const element = named(group("Secrets", list, row(adder, hint)), "secret", "The secret");
  return {
    element,
    read() {
      const boxes = [...list.querySelectorAll("input")];
      const starred = boxes.find(({ type, value }) => type !== "hidden" && value.trim().startsWith(HIDDEN));
      if (starred) throw new FieldError(starred, "A secret cannot start with ***. Paste only the secret itself.");
      const given = boxes.map(({ value }) => value.trim()).filter(Boolean);
      if (!given.length) throw new FieldError(element, "Give a secret, or choose None as the provider.");
      return given;
    },
  };
}
