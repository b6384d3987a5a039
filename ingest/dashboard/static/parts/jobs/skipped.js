// The subscribers that a job has no delivery for, and why.
import { go, withQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { badge, muted, row } from "../blocks.js";
import { openDialog } from "../dialog.js";
import { button, field, input } from "../forms/controls.js";
import { subscriberLink } from "../names.js";

export const askAboutOne = (job) => openDialog({
  title: "Show one subscriber",
  content: field("Subscriber id", input("subscriberId", "", { required: true }), "Its page shows it."),
  confirm: "Show",
  work: ({ subscriberId }) => go(withQuery(`/jobs/${job.id}`, { subscriberId: subscriberId.trim() })),
});

const skippedRow = (each, replay) =>
  h("li", { "data-key": each.subscriberId },
    row(
      badge("skipped"),
      h("span", { class: "grow" }, subscriberLink(each.subscriberId, each.subscriberName, each.subscriberUrl)),
      replay && button("Send…", () => replay(each), { class: "small" })),
    muted(each.reason));

/** Without `replay`, nothing can be sent from it. */
export const skippedList = (job, replay) => [
  h("ul", { class: "lines" }, job.skipped.map((each) => skippedRow(each, replay))),
  job.skippedCount > job.skipped.length && h("footer", { class: "pager" },
    muted(`${count(job.skipped.length)} of ${plural(job.skippedCount, "subscriber")}`),
    button("Show one subscriber…", () => askAboutOne(job))),
];
