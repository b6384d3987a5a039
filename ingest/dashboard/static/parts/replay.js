// Replay dialogs. Each asks the API for a count first, and sends nothing until that count is confirmed.
import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { fromLocalInput, plural, toLocalInput } from "../core/format.js";
import { notify } from "../core/notices.js";
import { openDialog } from "./dialog.js";
import { checkbox, field, fields, input, select, valuesOf } from "./forms.js";
import { subscriberLabel } from "./names.js";

const STATUSES = [
  ["failed", "Failed: send what did not arrive"],
  ["cancelled", "Cancelled: send what was called off"],
  ["completed", "Completed: send everything again"],
  ["filtered", "Filtered: try the filters and conditions again"],
];
const IGNORE_WHEN = "Send even where a subscriber's condition excludes the job (ignoreWhen)";

function openReplay({ title, content, request, done }) {
  const summary = h("p", { class: "callout", role: "status" });
  let counted = null;
  const dialog = openDialog({
    title,
    content: [content, checkbox("ignoreWhen", false, IGNORE_WHEN), summary],
    confirm: "Replay",
    async work() {
      const { data } = await post(counted.path, counted.body);
      if (!data.count) throw new Error(data.reason);
      notify(`Replaying ${plural(data.count, "job")}.`);
      done?.();
    },
  });
  const [form, confirm] = [dialog.querySelector("form"), dialog.querySelector(".primary")];

  async function recount() {
    const values = valuesOf(form);
    const { path, body } = request(values);
    const mine = (counted = { path, body: { ...body, ignoreWhen: Boolean(values.ignoreWhen) } });
    confirm.disabled = true;
    summary.textContent = "Counting…";
    const answer = await post(mine.path, { ...mine.body, dryRun: true }).catch((error) => ({ error }));
    if (mine !== counted) return;
    const { count, reason } = answer.data ?? {};
    const outcome = count ? `${plural(count, "job")} will be replayed.` : "There is nothing to replay.";
    summary.textContent = answer.error?.message ?? `${outcome} ${reason ?? ""}`;
    confirm.disabled = !count;
  }
  form.oninput = recount;
  recount();
}

export function replayJob(job, subscriber, done) {
  const scopes = [["failed", "Only what failed"], ["all", "Everything, to every subscriber"]];
  openReplay({
    title: "Replay this job",
    content: subscriber
      ? h("p", null, "To ", subscriberLabel(subscriber.subscriberName, subscriber.subscriberUrl))
      : field("Send", select("scope", job.error ? "failed" : "all", scopes)),
    request: ({ scope }) => ({
      path: `/jobs/${job.id}/replay`,
      body: { all: scope === "all", subscriberId: subscriber?.subscriberId },
    }),
    done,
  });
}

/** `pipelines` are the choices, as [id, name]. The rest fills the form. */
export function replayMany({ pipelines, pipelineId, subscriberId, status, since, until, done }) {
  const moment = (name, value) => input(name, toLocalInput(value), { type: "datetime-local" });
  openReplay({
    title: subscriberId ? "Replay jobs to this subscriber" : "Replay jobs",
    content: [
      field("Pipeline", select("pipeline", pipelineId, pipelines)),
      field("Jobs", select("status", status, STATUSES)),
      fields(field("Since", moment("since", since)), field("Until", moment("until", until))),
    ],
    request: (values) => ({
      path: `/pipelines/${values.pipeline}/replay`,
      body: {
        status: values.status,
        since: fromLocalInput(values.since),
        until: fromLocalInput(values.until),
        subscriberId,
      },
    }),
    done,
  });
}
