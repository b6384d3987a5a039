// The requests to a pipeline that made no job: refusals, handshakes and probes.
import { h } from "../../core/dom.js";
import { time } from "../../core/format.js";
import { empty } from "../blocks.js";
import { listing } from "../listing.js";

const KINDS = {
  refusal: { label: "Refused", tone: "bad" },
  handshake: { label: "Handshake answered", tone: "good", text: "The sender checked this URL, and got its answer." },
  probe: { label: "Probe answered", tone: "", text: "A plain GET or HEAD, as from an uptime check or a browser." },
};
const SHOWN =
  [["", "Refusals and handshakes"], ["refusal", "Refusals"], ["handshake", "Handshakes"], ["probe", "Probes"]];

function outcome({ kind, status, message }) {
  const { label, tone, text = message } = KINDS[kind];
  return [h("span", { class: `tag ${tone}` }, `${label} · ${status}`), " ", text];
}

const COLUMNS = [
  ["Outcome", outcome, "lead"],
  ["Sender", ({ remoteAddress, userAgent }) => [remoteAddress, h("small", null, userAgent)]],
  ["Content type", ({ contentType }) => contentType],
  ["Arrived", ({ rejectedAt }) => time(rejectedAt), "number"],
];

export const rejectionList = (pipelineId, signal) => listing({
  path: `/pipelines/${pipelineId}/rejections`,
  signal,
  limit: 10,
  filters: [{ name: "kind", label: "Show", choices: SHOWN }],
  offsetName: "refusalsOffset",
  columns: () => COLUMNS,
  whenEmpty: () => empty("No refusal and no handshake",
    "If a webhook is missing and not here, look at the probes, and check the URL at the sender."),
});
