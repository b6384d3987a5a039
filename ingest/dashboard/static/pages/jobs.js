import { record, withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { capitalized, plural, time } from "../core/format.js";
import { may } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { card, empty, heading, link, row } from "../parts/blocks.js";
import { button } from "../parts/forms/controls.js";
import { deliveryColumns, jobColumns } from "../parts/jobs/columns.js";
import { apiFilters, chosenIn, FILTERS, jobFilters } from "../parts/jobs/filters.js";
import { pager, table } from "../parts/table.js";
import { eraseList } from "../parts/verbs/erase.js";
import { actOnList, justAfter, pipelineIn, verbsFor } from "../parts/verbs/on-list.js";

const PAGE_SIZE = 50;

/** A job's id is a version 7 UUID, whose first 48 bits are its time. */
const timeOfId = (id) => time(new Date(parseInt(id.replace("-", "").slice(0, 12), 16)).toJSON());

function nothingFound(query, nextCursor) {
  const clear = link("/jobs", "Clear filters", "button");
  if (nextCursor) return empty("Nothing found so far", "There are older jobs to search.");
  if (query.cursor) return empty("No older job matches");
  if (query.q || query.deliveryId) {
    return empty("No job matches", "If the provider sent it, look among its pipeline's refusals.", clear);
  }
  if (FILTERS.some((name) => query[name])) return empty("No job matches", "Widen the filters.", clear);
  return empty("No jobs yet", "Send a webhook to a pipeline's source URL, and it shows here.",
    link("/pipelines", "Go to pipelines", "button"));
}

function extent({ q, cursor }, jobs, { total, nextCursor }) {
  if (q) {
    return [`${plural(jobs.length, "job")} found`, cursor && [" before ", timeOfId(cursor)], ". Searched back to ",
      nextCursor ? timeOfId(nextCursor) : "the oldest job", "."];
  }
  return [total === null ? "Over 10,000 jobs" : plural(total, "job"), cursor && " from here on"];
}

export async function jobsPage({ query, signal }) {
  const [list, controls] = [h("div"), row()];
  const chosen = await chosenIn(query);
  // The filters of the rows on screen. It is null while others load, and no verb is offered then.
  let [listed, isEmpty] = [null, false];

  // Searches take turns on the server, so one is never repeated unasked.
  const isLive = () => !query.paused && !query.q;

  // A search may have missed jobs, and only an erasure's count says so.
  const isSearch = () => query.q || query.deliveryId;

  function change(changes) {
    const all = { cursor: undefined, ...changes };
    Object.assign(query, all);
    record(all);
    [listed, list.ariaBusy] = [null, "true"];
    showControls();
    refresh();
  }

  function switchPause() {
    query.paused = query.paused ? undefined : "yes";
    record({ paused: query.paused }, { replace: true });
    showControls();
    if (!query.paused) refresh();
  }

  function stateText() {
    if (query.q) return list.ariaBusy ? "Searching…" : "Search results";
    if (query.paused) return "Paused";
    return query.cursor ? "Older jobs" : "Live";
  }

  function showControls() {
    const verbButton = (verb) => button(`${capitalized(verb)}…`, () => actOnList(verb, listed, chosen, refresh),
      { "data-key": verb, disabled: !listed });
    update(controls,
      h("span", { class: "live" }, h("i", { class: `dot ${isLive() && !query.cursor ? "good" : ""}` }), stateText()),
      !query.q && button(query.paused ? "Resume" : "Pause", switchPause, { "data-key": "pause" }),
      verbsFor(query).map(verbButton),
      pipelineIn(chosen) && may("POST /pipelines/{id}/erase")
        && button("Erase…", () => eraseList(listed, { ...chosen }, refresh),
          { class: "danger", "data-key": "erase", disabled: !listed || (isEmpty && !isSearch()) }));
  }

  async function load() {
    const filters = apiFilters(query);
    if (filters.deliveryStatus === "unsent" && !filters.subscriberId) {
      return { obstacle: "Choose a subscriber, to see what it never got." };
    }
    try {
      return { filters, ...(await get(withQuery("/jobs", { ...filters, cursor: query.cursor, limit: PAGE_SIZE }))) };
    } catch (error) {
      if (error.status === 400) return { obstacle: error.message };
      if (query.q) return { obstacle: `${error.message} Press Search to try again.` };
      throw error;
    }
  }

  function rows({ filters, data, pagination }) {
    const { nextCursor } = pagination;
    return [
      data.length
        ? table(filters.subscriberId ? deliveryColumns(filters.subscriberId) : jobColumns(data), data)
        : nothingFound(query, nextCursor),
      (data.length > 0 || query.cursor || nextCursor) && pager(extent(query, data, pagination),
        ["Newest", query.cursor && (() => change({}))],
        [query.q ? "Search further back" : "Older", nextCursor && (() => change({ cursor: nextCursor }))]),
    ];
  }

  function show({ obstacle, ...page }) {
    // A verb must leave out the jobs that arrive after the newest one on screen.
    const newest = !query.cursor && page.data?.[0];
    const until = newest ? justAfter(newest) : page.filters?.until;
    [listed, list.ariaBusy] = [obstacle ? null : { ...page.filters, until }, null];
    isEmpty = !page.data?.length && !query.cursor;
    showControls();
    update(list,
      obstacle ? empty("Nothing can be listed", obstacle, link("/jobs", "Clear filters", "button")) : rows(page));
  }

  const refresh = await poll({ signal, load, show, wanted: () => isLive() || Boolean(list.ariaBusy) });
  return [
    heading("Jobs", "One for each accepted webhook.", controls),
    card(null, null, jobFilters(query, chosen, change), list),
  ];
}
