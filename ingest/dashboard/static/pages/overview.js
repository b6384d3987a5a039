import { record } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { age, capitalized, count, duration, plural, time } from "../core/format.js";
import { mayOpen } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { badge, card, columns, empty, figure, heading, link, muted, row } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { select } from "../parts/forms/controls.js";
import { subscriberLink } from "../parts/names.js";
import { faultText } from "../parts/pipelines/health.js";

const WINDOWS = [["15", "Last 15 minutes"], ["60", "Last hour"], ["360", "Last 6 hours"], ["1440", "Last 24 hours"]];
const TRAFFIC = [
  { key: "accepted", label: "Accepted", tone: "busy" },
  { key: "delivered", label: "Delivered", tone: "good" },
  { key: "failed", label: "Failed", tone: "bad" },
];
const LATENCY = [
  { key: "latencyP50Ms", label: "Median", tone: "busy" },
  { key: "latencyP95Ms", label: "95th percentile", tone: "warn" },
];
const BACKLOG = [
  ["pendingJobs", "Waiting for actions", "busy"],
  ["queued", "Waiting for a notifier", "busy"],
  ["sending", "Being sent", "good"],
  ["retrying", "Waiting to retry", "warn"],
  ["held", "Held for a subscriber", "warn"],
];
const WITHOUT_ROLE = { ingest: "Nothing is accepted.", splitter: "No action runs.", notifier: "Nothing is delivered." };
const BY_URGENCY = ["failing", "down", "disabled", "paused"];
const MOST_NAMED = 3;
const MOST_ROWS = 5;
const OLD_COUNT_MS = 30_000;

function figures({ total, backlog }) {
  const attempts = total.delivered + total.failed;
  const failedPercent = attempts ? (100 * total.failed) / attempts : 0;
  return [
    figure("Accepted", count(total.accepted), "webhooks"),
    figure("Delivered", count(total.delivered), "to subscribers"),
    figure("Failed attempts", count(total.failed), `${failedPercent.toFixed(1)}% of all attempts`),
    figure("Median latency", duration(total.latencyP50Ms), "from acceptance to delivery"),
    figure("Backlog", count(BACKLOG.reduce((sum, [key]) => sum + backlog[key], 0)),
      backlog.oldestJobId
        ? link(`/jobs/${backlog.oldestJobId}`, `oldest is ${age(backlog.oldestAt)} old`)
        : "nothing waits"),
  ];
}

const backlogRows = (backlog) =>
  BACKLOG.map(([key, label, tone]) =>
    h("li", null, row(
      h("i", { class: `dot ${backlog[key] ? tone : ""}` }),
      h("span", { class: "grow" }, label),
      h("b", null, count(backlog[key])))));

const replicaRows = (replicas) =>
  Object.entries(WITHOUT_ROLE).map(([role, consequence]) => {
    const live = replicas.filter((each) => each.role === role);
    const summary = row(
      h("i", { class: `dot ${live.length ? "good" : "bad"}` }),
      h("span", { class: "grow" }, capitalized(role)),
      h("b", null, `${live.length} live`));
    if (!live.length) return h("li", null, summary, h("small", null, `${consequence} Start one with fanpost ${role}.`));
    const hosts = new Set(live.map(({ host }) => host));
    return h("li", null, summary, h("details", null,
      h("summary", null, `on ${plural(hosts.size, "host")}, newest up ${age(live.at(-1).startedAt)}`),
      live.map(({ host, pid, startedAt }) => h("small", null, `${host}, process ${pid}, up ${age(startedAt)}`))));
  });

function troubleRow({ status, cause, count: total, subscribers }) {
  const named = (each) =>
    h("div", null, subscriberLink(each.id, each.name, each.url), each.since && muted(` for ${age(each.since)}`));
  return h("li", { "data-key": `${status} ${cause}` },
    row(badge(status), h("span", { class: "grow" }, capitalized(cause ?? "by an operator")),
      h("b", null, count(total))),
    subscribers.slice(0, MOST_NAMED).map(named),
    total > MOST_NAMED && h("details", null,
      h("summary", null, `and ${plural(total - MOST_NAMED, "other")}`),
      subscribers.slice(MOST_NAMED).map(named),
      total > subscribers.length && mayOpen("/subscribers")
        && link(`/subscribers?status=${status}`, `All that are ${status}`)));
}

const failingRow = (pipeline) =>
  h("li", { "data-key": `${pipeline.id} ${pipeline.fault}` },
    row(badge("failing"), link(`/pipelines/${pipeline.id}`, pipeline.name)), h("p", null, faultText(pipeline)));

/** Is nothing while there are no rows, so that what stands at the top of the page is trouble. */
const troubleCard = (title, path, rows) =>
  rows.length > 0 && h("div", { class: "trouble", "data-key": path },
    card(title, mayOpen(path) && link(path, rows.length > MOST_ROWS ? "Show all" : "Open the list"),
      h("ul", { class: "lines" }, rows.slice(0, MOST_ROWS))));

function troubleCards({ trouble, failingPipelines }) {
  const worstFirst = trouble.toSorted((a, b) => BY_URGENCY.indexOf(a.status) - BY_URGENCY.indexOf(b.status));
  return [
    troubleCard("Subscribers in trouble", "/subscribers?sort=status", worstFirst.map(troubleRow)),
    troubleCard("Failing pipelines", "/pipelines?status=failing", failingPipelines.map(failingRow)),
  ];
}

async function welcome() {
  if (!mayOpen("/pipelines/new") || (await get("/pipelines?limit=1")).pagination.total) return null;
  return card(null, null, empty("Start with a pipeline",
    "It gives you a URL to send webhooks to, and delivers each one to your subscribers.",
    link("/pipelines/new", "Create a pipeline", "button primary")));
}

export async function overviewPage({ query, signal }) {
  const period = select("minutes", query.minutes ?? "60", WINDOWS);
  period.ariaLabel = "Period";
  const traffic = chart({ name: "Traffic over time", series: TRAFFIC, format: count, lastIsPartial: true });
  const latency = chart({ name: "Latency over time", series: LATENCY, format: duration });
  const [top, trouble] = [h("div", { class: "figures" }), h("div", { class: "troubles" })];
  const [step, counted] = [muted(), muted()];
  const [backlog, replicas] = [h("ul", { class: "lines" }), h("ul", { class: "lines" })];
  let idle = true;

  const refresh = await poll({
    signal,
    intervalMs: 5000,
    load: () => get(`/overview?minutes=${period.value}`),
    show({ data }) {
      idle = !data.total.accepted;
      traffic.show(data.traffic, data.total);
      latency.show(data.traffic, data.total);
      update(top, figures(data));
      update(step, data.stepSeconds === 60 ? "per minute" : `per ${data.stepSeconds / 60} minutes`);
      update(backlog, backlogRows(data.backlog));
      update(replicas, replicaRows(data.replicas));
      update(trouble, troubleCards(data));
      const { countedAt } = data.backlog;
      update(counted, Date.now() - Date.parse(countedAt) > OLD_COUNT_MS && ["as counted on ", time(countedAt)]);
    },
  });
  period.onchange = () => {
    record({ minutes: period.value });
    refresh();
  };
  return [
    heading("Overview", null, period),
    idle && (await welcome()),
    trouble,
    top,
    columns(card("Traffic", step, traffic.element), card("Latency", muted("of first attempts"), latency.element)),
    columns(card("Backlog", counted, backlog), card("Replicas", null, replicas)),
  ];
}
