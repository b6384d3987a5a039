// The answer that a pipeline gives to an accepted webhook. An empty body is a value, so having a body is a choice.
import { h } from "../../core/dom.js";
import { settingsOf } from "../../core/schema.js";
import { field, fields, growingTextArea, select } from "../forms/controls.js";
import { named } from "../forms/problems.js";
import { settingField } from "../forms/setting-fields.js";

const BODIES = [["usual", "The usual receipt"], ["own", "My own body"]];

export function respondFields(setting, respond) {
  const schemas = settingsOf(setting);
  const member = (name, title) =>
    settingField({ ...schemas[name], title }, respond?.[name], { path: `respond.${name}` });
  const [status, contentType] = [member("status", "Answer's status"), member("contentType", "Answer's content type")];
  const choice = select(null, respond?.body == null ? "usual" : "own", BODIES);
  const text = growingTextArea(respond?.body ?? "");
  const own = h("div", { class: "stack" },
    named(field("Answer's body", text, "It may be empty."), "body", "Answer's body"),
    named(contentType.element, "contentType"));
  choice.oninput = () => {
    own.hidden = choice.value !== "own";
    status.element.querySelector("input").placeholder = own.hidden ? "As usual" : schemas.status["x-fallback"];
  };
  choice.oninput();

  // A text area turns CR LF into LF, so a body that was left alone is taken from the setting.
  const opened = text.value;
  const body = () => (text.value === opened ? respond?.body ?? "" : text.value);
  return {
    element: named(h("div", { class: "stack" },
      fields(field("Answer with", choice, "For a sender that needs it."), named(status.element, "status")),
      own), "respond", "The answer"),
    read(values) {
      const content = !own.hidden && { body: body(), contentType: contentType.read(values) };
      const given = Object.entries({ status: status.read(values), ...content }).filter(([, each]) => each !== null);
      return given.length ? Object.fromEntries(given) : null;
    },
  };
}
