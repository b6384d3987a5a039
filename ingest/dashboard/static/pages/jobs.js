import { record, withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { capitalized, fromLocalInput, plural, size, time, toLocalInput } from "../core/format.js";
import { poll } from "../core/poll.js";
import { jobStatuses } from "../core/schema.js";
import { badge, card, empty, heading, link, muted, tag } from "../parts/blocks.js";
import { button, field, input, select } from "../parts/forms.js";
import { pipelineLabels, pipelineLink, pipelineNames, pipelineOf } from "../parts/names.js";
import { replayMany } from "../parts/replay.js";
import { pager, table } from "../parts/table.js";

const FILTERS = ["pipelineId", "status", "since", "until", "deliveryId"];
const PAGE_SIZE = 50;

const cause = (text) => text && h("small", { class: "clipped", title: text }, text);

const columnsOf = (label) => [
  ["Job", ({ id }) => link(`/jobs/${id}`, id, "mono"), "lead"],
  ["Status", ({ status, error, reason, repeatCount }) =>
    [badge(status), " ", repeatCount > 0 && tag(plural(repeatCount, "repeat")), cause(error ?? reason)]],
  ["Pipeline", (job) => pipelineLink(pipelineOf(job), label, "subtle")],
  ["Event", ({ eventType }) => eventType ?? muted("–")],
  ["Size", ({ sizeBytes }) => size(sizeBytes), "number"],
  ["Accepted", ({ createdAt }) => time(createdAt), "number"],
];

/** All pipelines, and the chosen one even if it is deleted. */
async function knownPipelines(chosenId) {
  const pipelines = await pipelineNames();
  if (chosenId && !pipelines.some(({ id }) => id === chosenId)) {
    const [job] = (await get(withQuery("/jobs", { pipelineId: chosenId, limit: 1 }))).data;
    pipelines.push({ id: chosenId, name: job?.pipelineName ?? chosenId });
  }
  return pipelines;
}

function choicesOf(pipelines) {
  const label = pipelineLabels(pipelines);
  return pipelines.map((each) => [each.id, label(each)]).sort(([, a], [, b]) => a.localeCompare(b));
}

function nothingFound(filters) {
  const clear = link("/jobs", "Clear filters", "button");
  if (filters.deliveryId) {
    return empty("No job has that id", "If the provider sent it, look under its pipeline's recent refusals.", clear);
  }
  if (FILTERS.some((name) => filters[name])) return empty("No job matches", "Widen the filters.", clear);
  return empty("No jobs yet", "Send a webhook to a pipeline's source URL, and it shows here.",
    link("/pipelines", "Go to pipelines", "button"));
}

function filterBar(filters, pipelines, change) {
  const moment = (name) => input(name, toLocalInput(filters[name]), { type: "datetime-local" });
  const onchange = ({ target: { name, type, value } }) =>
    change({ [name]: type === "datetime-local" ? fromLocalInput(value) : value.trim() });
  return h("div", { class: "fields filters", onchange },
    field("Pipeline", select("pipelineId", filters.pipelineId, [["", "All pipelines"], ...pipelines])),
    field("Status",
      select("status", filters.status, [["", "Any status"], ...jobStatuses().map((s) => [s, capitalized(s)])])),
    field("Since", moment("since")),
    field("Until", moment("until")),
    field("Delivery id", input("deliveryId", filters.deliveryId, { placeholder: "The provider's id" })));
}

export async function jobsPage({ query, signal }) {
  const filters = Object.fromEntries([...FILTERS, "cursor"].map((name) => [name, query[name]]));
  const [list, state] = [h("div"), h("span", { class: "live" })];
  const known = await knownPipelines(filters.pipelineId);
  const pipelines = choicesOf(known);
  let paused = false;

  function change(changes) {
    record(Object.assign(filters, { cursor: undefined }, changes));
    refresh();
  }

  function showState() {
    const live = !paused && !filters.cursor;
    update(state, h("i", { class: `dot ${live ? "good" : ""}` }), live ? "Live" : paused ? "Paused" : "Older jobs");
    pause.textContent = paused ? "Resume" : "Pause";
  }

  const pause = button("Pause", () => {
    paused = !paused;
    showState();
    if (!paused) refresh();
  });

  function show({ data, pagination: { total, nextCursor } }) {
    const counted = total === null ? "Over 10,000 jobs" : plural(total, "job");
    showState();
    update(list, !data.length && !filters.cursor ? nothingFound(filters) : [
      table(columnsOf(pipelineLabels([...known, ...data.map(pipelineOf)])), data),
      pager(filters.cursor ? `${counted} from here on` : counted,
        ["Newest", filters.cursor && (() => change({}))],
        ["Older", nextCursor && (() => change({ cursor: nextCursor }))]),
    ]);
  }

  const load = () => get(withQuery("/jobs", { ...filters, limit: PAGE_SIZE }));
  const refresh = await poll({ signal, load, show, wanted: () => !paused });
  return [
    heading("Jobs", "One for each accepted webhook.", state, pause,
      pipelines.length > 0 && button("Replay…", () => replayMany({ ...filters, pipelines, done: refresh }))),
    card(null, null, filterBar(filters, pipelines, change), list),
  ];
}
