// Asks before a second pipeline gets a name, or a second subscriber a URL. Each function resolves to whether to go on.
import { withQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { targetOf } from "../../core/urls.js";
import { ask } from "../dialog.js";
import { folded, subscriberLabel } from "../names.js";

const MOST_NAMED = 10;
const PAGE_SIZE = 200;

/** The API's search tells spaces and composed letters apart, so it only gets the name's longest plain word. */
async function namesake(name, ownId) {
  const [q] = folded(name).split(/[^a-z\d]+/).sort((a, b) => b.length - a.length);
  for (let offset = 0; ; offset += PAGE_SIZE) {
    const { data, pagination } = await get(withQuery("/pipelines", { q, limit: PAGE_SIZE, offset }));
    const other = data.find((each) => each.id !== ownId && folded(each.name) === folded(name));
    if (other || !pagination.hasMore) return other;
  }
}

export async function acceptsName(name, ownId) {
  const other = await namesake(name, ownId);
  return !other || ask({
    title: "Use this name twice?",
    content: `Another pipeline is already named ${other.name}. Lists will tell them apart by the ends of their ids.`,
    confirm: "Use it anyway",
  });
}

/** Each destination is {url, exchange, routingKey}. Subscribers that pull have no URL, so they never clash. */
export async function acceptsDestinations(destinations, pipelineId, ownId) {
  const targets = new Set(destinations.filter(({ url }) => url).map(targetOf));
  if (!targets.size) return true;
  const { pipeline } = await get(`/pipelines/${pipelineId}`);
  const others = pipeline.subscribers.filter((each) => each.id !== ownId && targets.has(targetOf(each)));
  return !others.length || ask({
    title: "Deliver to this URL twice?",
    content: [
      h("p", null, "The pipeline already has this URL. A webhook that both subscribers want will arrive there twice."),
      h("ul", null,
        others.slice(0, MOST_NAMED).map(({ name, displayUrl }) => h("li", null, subscriberLabel(name, displayUrl)))),
    ],
    confirm: "Use it anyway",
  });
}
