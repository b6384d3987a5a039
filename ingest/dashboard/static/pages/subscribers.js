import { card, empty, heading, link } from "../parts/blocks.js";
import { subscriberColumns } from "../parts/subscriber-table.js";
import { listing } from "../parts/table.js";

export async function subscribersPage({ signal }) {
  const { element } = await listing({
    path: "/subscribers",
    signal,
    columns: (refresh) => subscriberColumns(refresh, true),
    whenEmpty: () => empty("No subscribers yet", "Open a pipeline and add the URL that should get its webhooks.",
      link("/pipelines", "Go to pipelines", "button")),
  });
  return [heading("Subscribers", "The URLs that webhooks are delivered to."), card(null, null, element)];
}
