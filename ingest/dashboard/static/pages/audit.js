import { record, withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { count, fromLocalInput } from "../core/format.js";
import { poll } from "../core/poll.js";
import { auditActions } from "../core/schema.js";
import { AUDIT_COLUMNS, KEEP } from "../parts/access/audit-columns.js";
import { card, empty, heading, link } from "../parts/blocks.js";
import { field, input, select } from "../parts/forms/controls.js";
import { momentField } from "../parts/forms/moment-field.js";
import { chosenIn } from "../parts/jobs/filters.js";
import { pipelinePicker } from "../parts/pipelines/picker.js";
import { pager, table } from "../parts/table.js";

const PAGE_SIZE = 50;
const FILTERS = ["pipelineId", "action", "keyName", "target", "since", "until"];

function filterFields(query, pipeline, change) {
  const element = h("div", { class: "fields filters" },
    pipelinePicker({ chosen: pipeline, choose: (choice) => change({ pipelineId: choice?.id }) }).element,
    field("Action",
      select("action", query.action, [["", "Any action"], ...auditActions().map((each) => [each, each])])),
    field("Key name", input("keyName", query.keyName, { placeholder: "Any key" })),
    field("Target id", input("target", query.target, { placeholder: "Any target" })),
    momentField("Since", "since", query.since),
    momentField("Until", "until", query.until));
  element.onchange = ({ target: { name, type, value } }) => {
    if (name) change({ [name]: type === "datetime-local" ? fromLocalInput(value) : value.trim() });
  };
  return element;
}

const extent = (total) =>
  (total === null ? "Over 10,000 entries" : `${count(total)} ${total === 1 ? "entry" : "entries"}`);

export async function auditPage({ query, signal }) {
  const list = h("div");
  const { pipeline } = await chosenIn({ pipelineId: query.pipelineId });
  const clear = () => link("/audit", "Clear filters", "button");

  function change(changes) {
    const all = { cursor: undefined, ...changes };
    Object.assign(query, all);
    record(all);
    refresh();
  }

  async function load() {
    const filters = Object.fromEntries([...FILTERS, "cursor"].map((name) => [name, query[name]]));
    try {
      return await get(withQuery("/audit", { ...filters, limit: PAGE_SIZE }), KEEP);
    } catch (error) {
      if (error.status === 400) return { obstacle: error.message };
      throw error;
    }
  }

  function rows({ obstacle, data, pagination }) {
    if (obstacle) return empty("Nothing can be listed", obstacle, clear());
    if (!data.length) {
      return query.cursor || FILTERS.some((name) => query[name])
        ? empty("No entry matches", "Widen the filters.", clear())
        : empty("No entries yet");
    }
    const { total, nextCursor } = pagination;
    return [
      table(AUDIT_COLUMNS, data),
      pager([extent(total), query.cursor && " from here on"],
        ["Newest", query.cursor && (() => change({}))],
        ["Older", nextCursor && (() => change({ cursor: nextCursor }))]),
    ];
  }

  const refresh = await poll({ signal, intervalMs: 10_000, load, show: (page) => update(list, rows(page)) });
  return [
    heading("Audit log", "Every change, bulk call and reveal of a secret, newest first."),
    card(null, null, filterFields(query, pipeline, change), list),
  ];
}
