// Pipelines and subscribers, as an editor needs to know them: where the API has them, and which fields can change.
// A field with `byButton` is changed by a page's buttons, and is in no form.
import { Exact } from "../core/exact-json.js";
import { plural } from "../core/format.js";
import { pipelineSchema, subscriberSchema } from "../core/schema.js";

const labelled = (schema, fields) => fields.map((each) => ({ label: schema[each.name]?.title, ...each }));

export const PIPELINE = {
  noun: "pipeline",
  path: "/pipelines",
  key: "pipeline",
  keep: { actions: [{ config: Exact }] },
  get fields() {
    return labelled(pipelineSchema(), [
      { name: "name" },
      { name: "source" },
      { name: "actions", shown: ({ actions }) => actions.map(({ type, config }) => `${type} ${config.text}`) },
      { name: "retry" },
      { name: "forwardHeaders" },
      { name: "alerts", label: "Alerts" },
      { name: "sourceUrl", label: "Source URL", shown: () => "replaced", byButton: true },
      {
        name: "subscribers",
        label: "Subscribers or their settings",
        compared: ({ subscribers }) => subscribers.map(({ etag }) => etag),
        shown: ({ subscribers }) => plural(subscribers.length, "subscriber"),
        byButton: true,
      },
    ]);
  },
};

export const SUBSCRIBER = {
  noun: "subscriber",
  path: "/subscribers",
  key: "data",
  get fields() {
    const settings = Object.values(subscriberSchema());
    return [
      { name: "url", label: "URL", shown: ({ displayUrl }) => displayUrl },
      ...settings.map(({ name, title, "x-state": byButton }) => ({ name, label: title, byButton })),
    ];
  },
};
