// Chooses a pipeline by its name.
import { withQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { picker } from "../forms/picker.js";
import { pipelineLabels } from "../names.js";

const MOST_CHOICES = 10;

/** Resolves to what a picker's `find` does, from one of the API's lists. */
export async function findChoices(path, q, choicesOf) {
  const { data, pagination } = await get(withQuery(path, { q, sort: "name", limit: MOST_CHOICES }));
  return { choices: choicesOf(data), total: pagination.total };
}

function pipelineChoices(pipelines) {
  const label = pipelineLabels(pipelines);
  return pipelines.map((each) => ({ id: each.id, label: label(each), note: each.alerts && "gets alerts" }));
}

/** Takes the options of `picker`. */
export const pipelinePicker = (options) => picker({
  label: "Pipeline",
  placeholder: "All pipelines",
  find: (q) => findChoices("/pipelines", q, pipelineChoices),
  ...options,
});
