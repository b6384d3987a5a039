// The dialog that creates an API key, and the one that shows it.
import { post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { capitalized, fromLocalInput } from "../../core/format.js";
import { keyRoles } from "../../core/schema.js";
import { copyable } from "../clipboard.js";
import { openDialog } from "../dialog.js";
import { announceEdit, field, group, input, select } from "../forms/controls.js";
import { addEntry } from "../forms/entry-list.js";
import { momentField } from "../forms/moment-field.js";
import { FieldError, named } from "../forms/problems.js";
import { pipelinePicker } from "../pipelines/picker.js";

const ROLES = {
  monitor: "Reads the overview and the metrics.",
  viewer: "Also reads settings, jobs and attempts, without bodies or secrets.",
  operator: "Also reads and searches bodies, replays, retries, cancels, pauses and resumes.",
  admin: "Does everything. If limited to some pipelines, it cannot manage keys or alerts, or add a pipeline.",
};

const roleChoice = (role) =>
  h("label", { class: "check" },
    h("input", { type: "radio", name: "role", value: role, checked: role === "viewer" }),
    h("span", null, capitalized(role), h("small", null, ROLES[role])));

/** All pipelines is a choice of its own, so that a name which was typed but not picked never grants them all. */
function scopeFields() {
  const list = h("ul", { class: "entries" });
  const scope = select(null, "all", [["all", "All, also those created later"], ["some", "Only those that I choose"]]);
  const adder = pipelinePicker({ label: "Add a pipeline", placeholder: "Type a name", choose: add });
  const some = named(h("div", { class: "stack", hidden: true }, list, adder.element), "pipelineIds", "The list");
  const chosenIds = () => [...list.children].map(({ dataset }) => dataset.id);
  const box = adder.element.querySelector("input");
  scope.oninput = () => (some.hidden = scope.value === "all");
  box.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault()); // It would submit.

  function add(choice) {
    adder.set(null);
    if (!choice || chosenIds().includes(choice.id)) return;
    addEntry(list, choice.label, h("span", { class: "grow" }, choice.label), scope).dataset.id = choice.id;
    announceEdit(box);
  }

  return {
    element: [field("Pipelines", scope), some],
    read() {
      if (scope.value === "all") return undefined;
      if (!chosenIds().length) throw new FieldError(box, "Choose at least one pipeline.");
      return chosenIds();
    },
  };
}

const showOnce = ({ name, key }) => openDialog({
  title: `The key for ${name}`,
  content: [copyable(key, "key"), h("p", { class: "callout warn" }, "Copy it now. It is shown only this once.")],
});

export function createKey(created) {
  const scope = scopeFields();
  const name = field("Name", input("name", "", { required: true }), "Who or what holds it. The audit log shows this.");
  const dialog = openDialog({
    title: "Create a key",
    content: [
      named(name, "name", "Name"),
      group("Role", keyRoles().map(roleChoice)),
      scope.element,
      named(momentField("Expires (optional)", "expiresAt"), "expiresAt", "The expiry"),
    ],
    confirm: "Create key",
    async work({ name: given, role, expiresAt }) {
      const body = { name: given.trim(), role, pipelineIds: scope.read(), expiresAt: fromLocalInput(expiresAt) };
      const { data } = await post("/keys", body);
      dialog.close();
      showOnce(data);
      created();
    },
  });
}
