import { card, empty, heading, link } from "../parts/blocks.js";
import { listing } from "../parts/listing.js";
import { pipelineLabels, pipelineOf } from "../parts/names.js";
import { SUBSCRIBER_FILTERS, subscriberColumns } from "../parts/subscribers/columns.js";

export async function subscribersPage({ signal }) {
  const { element } = await listing({
    path: "/subscribers",
    signal,
    filters: SUBSCRIBER_FILTERS,
    columns: (refresh, rows) => subscriberColumns(refresh, pipelineLabels(rows.map(pipelineOf))),
    whenEmpty: () => empty("No subscribers yet", "Open a pipeline and add the URL that should get its webhooks.",
      link("/pipelines", "Go to pipelines", "button")),
  });
  return [heading("Subscribers", "The URLs, queues and programs that get webhooks."), card(null, null, element)];
}
