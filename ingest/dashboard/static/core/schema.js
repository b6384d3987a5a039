// The server's models, read from its OpenAPI document. They hold each setting's label, help, default and secrecy.
import { get } from "./api.js";

let models = null;

/** Must have finished before a page is built. */
export async function loadSchema() {
  models ??= (await get("/openapi.json")).components.schemas;
}

/** Returns a property's schema, joined with that of the type that it refers to. An optional one lists null last. */
function resolved(property) {
  const inner = property.anyOf?.[0] ?? property;
  return { ...(inner.$ref ? models[inner.$ref.split("/").pop()] : inner), ...property };
}

/** Returns the settings of an object's schema by name. Each is its own schema, with `name` added. */
export const settingsOf = ({ properties }) =>
  Object.fromEntries(Object.entries(properties).map(([name, each]) => [name, { ...resolved(each), name }]));

/** Leaves out the subscribers, the short forms and `dryRun`, which belong to the request and are not settings. */
export function pipelineSchema() {
  const { actionType, actionConfig, subscribers, subscriberUrls, dryRun, ...settings } = settingsOf(models.NewPipeline);
  return settings;
}

/** Leaves out the URL, the id and the signing secret, which are not settings that a generated field can hold. */
export function subscriberSchema() {
  const { url, id, secret, ...settings } = settingsOf(models.NewSubscriber);
  return settings;
}

export const jobStatuses = () => settingsOf(models.JobSummary).status.enum;
