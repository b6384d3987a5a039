// Pipelines and subscribers, as an editor needs to know them: where the API has them, and which fields can change.
// A field with `byButton` is changed by a page's buttons, and is in no form.
import { ApiError, get } from "../../core/api.js";
import { Exact } from "../../core/exact-json.js";
import { plural } from "../../core/format.js";
import { mayEditPipelines, mayEditSubscribers } from "../../core/permissions.js";
import { pipelineSchema, subscriberSchema } from "../../core/schema.js";

const MOST_LISTED_SUBSCRIBERS = 100;
const EXACT_CONFIGS = { actions: [{ config: Exact }] };
const SHOWN = {
  actions: ({ actions }) => actions.map(({ type, config }) => `${type} ${config.text}`),
  tls: ({ tls }) => Object.keys(tls ?? {}).filter((name) => tls[name]),
};

const fieldsOf = (schema) => Object.values(schema).map(({ name, title, "x-state": byButton }) =>
  ({ name, label: title, byButton, ...(SHOWN[name] && { shown: SHOWN[name] }) }));

export const PIPELINE = {
  noun: "pipeline",
  path: "/pipelines",
  key: "pipeline",
  mayEdit: mayEditPipelines,
  keep: EXACT_CONFIGS,
  /** Reads it from the list, which leaves out the subscribers of a large pipeline. */
  async read(id) {
    const { data } = await get(`/pipelines?q=${encodeURIComponent(id)}`, { data: [this.keep] });
    const pipeline = data.find((each) => each.id === id.toLowerCase());
    if (!pipeline) throw new ApiError(404, "There is no such pipeline.");
    return pipeline;
  },
  get fields() {
    return [
      ...fieldsOf(pipelineSchema()),
      { name: "sourceUrl", label: "Source URL", shown: () => "replaced", byButton: true },
      {
        name: "subscribers",
        label: "Subscribers or their settings",
        compared: ({ subscribers, subscriberCount }) =>
          (subscriberCount > MOST_LISTED_SUBSCRIBERS ? subscriberCount : subscribers.map(({ etag }) => etag)),
        shown: ({ subscriberCount }) => plural(subscriberCount, "subscriber"),
        byButton: true,
      },
    ];
  },
};

export const SUBSCRIBER = {
  noun: "subscriber",
  path: "/subscribers",
  key: "data",
  mayEdit: mayEditSubscribers,
  keep: EXACT_CONFIGS,
  read: async (id) => (await get(`/subscribers/${id}`, { data: EXACT_CONFIGS })).data,
  get fields() {
    return [{ name: "url", label: "URL", shown: ({ displayUrl }) => displayUrl }, ...fieldsOf(subscriberSchema())];
  },
};
