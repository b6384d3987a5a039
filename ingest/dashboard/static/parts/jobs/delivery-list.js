// A job's deliveries, a page at a time. There may be thousands, so they can be searched.
import { record } from "../../core/address.js";
import { h, update } from "../../core/dom.js";
import { capitalized } from "../../core/format.js";
import { empty } from "../blocks.js";
import { filterBar } from "../listing.js";
import { lastOffset, offsetIn, offsetPager } from "../table.js";
import { timeline } from "./timeline.js";

const PAGE_SIZE = 20;
const BY_URGENCY = ["failed", "retrying", "held", "queued", "sending", "cancelled", "filtered", "succeeded"];
const FILTERS = [
  { name: "q", label: "Search", placeholder: "A subscriber's name, URL or id" },
  { name: "status", label: "Status", choices: [["", "Any status"], ...BY_URGENCY.map((s) => [s, capitalized(s)])] },
];

function matching(deliveries, { q = "", status }) {
  const found = deliveries.filter((each) => (!status || each.status === status)
    && [each.subscriberName, each.subscriberUrl, each.subscriberId].join(" ").toLowerCase().includes(q.toLowerCase()));
  if (deliveries.length <= PAGE_SIZE) return found;
  return found.sort((a, b) => BY_URGENCY.indexOf(a.status) - BY_URGENCY.indexOf(b.status));
}

function nothing(job, { subscriberId }) {
  if (job.subscribers.length) return empty("Nothing matches", "Widen the filters.");
  if (job.status === "pending") return empty("No deliveries yet", "They follow the actions.");
  return empty(subscriberId ? "Nothing was sent to this subscriber" : "Nothing was sent");
}

export function deliveryList(query, refresh) {
  const [bar, list, expanded] = [filterBar(FILTERS, query, change), h("div"), new Set()];
  let shown = null;

  function change(changes, options) {
    Object.assign(query, { offset: 0 }, changes);
    record({ offset: 0, ...changes }, options);
    show(shown);
  }

  function show(job) {
    shown = job;
    const all = matching(job.subscribers, query);
    const page = { limit: PAGE_SIZE, total: all.length };
    const offset = Math.min(offsetIn(query.offset), lastOffset(page));
    const attempts = Map.groupBy(job.deliveries, (each) => each.subscriberId);
    const one = (each) => timeline(job, each, attempts.get(each.subscriberId) ?? [], {
      expanded: expanded.has(each.subscriberId),
      expand() {
        expanded.add(each.subscriberId);
        show(shown);
      },
      refresh,
    });
    bar.hidden = job.subscribers.length <= PAGE_SIZE && !query.q && !query.status;
    update(list,
      all.length ? all.slice(offset, offset + PAGE_SIZE).map(one) : nothing(job, query),
      offsetPager({ ...page, offset }, (to) => change({ offset: to })));
  }

  return { element: h("div", null, bar, list), show };
}
