// The columns of the audit log.
import { h } from "../../core/dom.js";
import { Exact, membersOf, parseKeeping } from "../../core/exact-json.js";
import { time } from "../../core/format.js";
import { firstFew, link, muted } from "../blocks.js";

/** An action's config may hold a number that JavaScript would round, so the changes stay text. */
export const KEEP = { data: [{ changes: Exact, certificates: Exact }] };

const MOST_LINES = 6;
const ENDS_ITS_TARGET = ["pipeline.delete", "subscriber.delete", "job.erase", "key.revoke"];
const LISTS = { key: "/keys", operation: "/operations" };

function targetOf({ action, target, targetName, pipelineId, pipelineName }) {
  const [kind] = action.split(".");
  const name = targetName ?? h("span", { class: "mono" }, target);
  return [
    ENDS_ITS_TARGET.includes(action) ? name : link(LISTS[kind] ?? `/${kind}s/${target}`, name),
    pipelineId && kind !== "pipeline"
      && h("small", null, "in ", link(`/pipelines/${pipelineId}`, pipelineName ?? pipelineId, "subtle")),
  ];
}

function valueOf(json) {
  if (json === "null") return muted("none");
  const text = json.startsWith('"') && JSON.parse(json);
  // A text whose white space would not show keeps its quotes and escapes.
  return h("code", null, (/^\S+( \S+)*$/.test(text) && text) || json.replace(/^(\d+)\.0$/, "$1"));
}

const line = (name, ...content) => h("div", { class: "change" }, muted(`${name}: `), content);

function changeLine([path, { text }]) {
  const { from, to } = parseKeeping(text, { from: Exact, to: Exact });
  return line(path, valueOf(from.text), " → ", valueOf(to.text));
}

/** A count is exact unless it says otherwise. */
const detailLines = ({ isExact, ...details }) =>
  Object.entries(details).filter(([, value]) => value !== null).map(([name, value]) =>
    line(name, valueOf(JSON.stringify(value)), name === "count" && isExact === false && muted(" (not exact)")));

const changesOf = ({ details, changes, certificates }) => {
  const shown = new Map([...membersOf(changes), ...membersOf(certificates)]);
  return firstFew([...detailLines(details), ...[...shown].map(changeLine)], MOST_LINES);
};

export const AUDIT_COLUMNS = [
  ["Action", ({ action, at }) => [h("b", null, action), h("small", null, time(at, { withYear: true }))], "lead whole"],
  ["Key", ({ keyName, remoteAddress }) => [keyName, h("small", null, remoteAddress)]],
  ["Target", targetOf],
  ["Changes", changesOf, "lead changes"],
];
