import { card, empty, heading, link } from "../parts/blocks.js";
import { pipelineLabels, pipelineNames, pipelineOf } from "../parts/names.js";
import { subscriberColumns } from "../parts/subscriber-table.js";
import { listing } from "../parts/table.js";

export async function subscribersPage({ signal }) {
  const pipelines = await pipelineNames();
  const { element } = await listing({
    path: "/subscribers",
    signal,
    columns: (refresh, rows) => subscriberColumns(refresh, pipelineLabels([...pipelines, ...rows.map(pipelineOf)])),
    whenEmpty: () => empty("No subscribers yet", "Open a pipeline and add the URL that should get its webhooks.",
      link("/pipelines", "Go to pipelines", "button")),
  });
  return [heading("Subscribers", "The URLs that webhooks are delivered to."), card(null, null, element)];
}
