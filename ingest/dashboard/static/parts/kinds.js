// Pipelines and subscribers, as an editor needs to know them: where the API has them, and which fields can change.
// A field with `byButton` is changed by a page's buttons, and is in no form.
import { Exact } from "../core/exact-json.js";
import { plural } from "../core/format.js";

export const PIPELINE = {
  noun: "pipeline",
  path: "/pipelines",
  key: "pipeline",
  keep: { actions: [{ config: Exact }] },
  fields: [
    { name: "name", label: "Name" },
    { name: "source", label: "Source" },
    {
      name: "actions",
      label: "Actions",
      shown: ({ actions }) => actions.map(({ type, config }) => `${type} ${config.text}`),
    },
    { name: "retry", label: "Retries" },
    { name: "forwardHeaders", label: "Headers to pass on" },
    { name: "alerts", label: "Alerts" },
    { name: "sourceUrl", label: "Source URL", shown: () => "replaced", byButton: true },
    {
      name: "subscribers",
      label: "Subscribers or their settings",
      compared: ({ subscribers }) => subscribers.map(({ etag }) => etag),
      shown: ({ subscribers }) => plural(subscribers.length, "subscriber"),
      byButton: true,
    },
  ],
};

export const SUBSCRIBER = {
  noun: "subscriber",
  path: "/subscribers",
  key: "data",
  fields: [
    { name: "name", label: "Name" },
    { name: "url", label: "URL", shown: ({ displayUrl }) => displayUrl },
    { name: "timeoutSeconds", label: "Timeout (s)" },
    { name: "maxConcurrency", label: "Most at a time" },
    { name: "ratePerSecond", label: "Most a second" },
    { name: "retry", label: "Retries" },
    { name: "ordered", label: "Deliver in order" },
    { name: "orderKey", label: "Order key" },
    { name: "when", label: "Only when" },
    { name: "headers", label: "Headers" },
    { name: "paused", label: "Paused", byButton: true },
    { name: "disabled", label: "Disabled", byButton: true },
  ],
};
