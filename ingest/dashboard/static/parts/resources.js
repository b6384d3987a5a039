// Pipelines and subscribers, as an editor needs to know them: where the API has them, and which fields can change.
// A field with `byButton` is changed by a page's buttons, and is in no form.
import { Exact } from "../core/exact-json.js";
import { plural } from "../core/format.js";
import { pipelineSchema, subscriberSchema } from "../core/schema.js";

const SHOWN = { actions: ({ actions }) => actions.map(({ type, config }) => `${type} ${config.text}`) };

const fieldsOf = (schema) => Object.values(schema).map(({ name, title, "x-state": byButton }) =>
  ({ name, label: title, byButton, ...(SHOWN[name] && { shown: SHOWN[name] }) }));

export const PIPELINE = {
  noun: "pipeline",
  path: "/pipelines",
  key: "pipeline",
  keep: { actions: [{ config: Exact }] },
  get fields() {
    return [
      ...fieldsOf(pipelineSchema()),
      { name: "sourceUrl", label: "Source URL", shown: () => "replaced", byButton: true },
      {
        name: "subscribers",
        label: "Subscribers or their settings",
        compared: ({ subscribers }) => subscribers.map(({ etag }) => etag),
        shown: ({ subscribers }) => plural(subscribers.length, "subscriber"),
        byButton: true,
      },
    ];
  },
};

export const SUBSCRIBER = {
  noun: "subscriber",
  path: "/subscribers",
  key: "data",
  get fields() {
    return [{ name: "url", label: "URL", shown: ({ displayUrl }) => displayUrl }, ...fieldsOf(subscriberSchema())];
  },
};
