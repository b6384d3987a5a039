// Replay dialogs. Each asks the API for a count first, and sends nothing until that count is confirmed.
import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { fromLocalInput, plural, toLocalInput } from "../core/format.js";
import { notify } from "../core/notices.js";
import { openDialog } from "./dialog.js";
import { field, fields, input, select, valuesOf } from "./forms.js";

const STATUSES = [
  ["failed", "Failed: send what did not arrive"],
  ["completed", "Completed: send everything again"],
  ["filtered", "Filtered: run the actions again"],
];

function openReplay({ title, content, request, done }) {
  const summary = h("p", { class: "callout", role: "status" });
  let counted = null;
  const dialog = openDialog({
    title,
    content: [content, summary],
    confirm: "Replay",
    async work() {
      const { data } = await post(counted.path, counted.body);
      notify(`Replaying ${plural(data.count, "job")}.`);
      done?.();
    },
  });
  const [form, confirm] = [dialog.querySelector("form"), dialog.querySelector(".primary")];

  async function recount() {
    const mine = (counted = request(valuesOf(form)));
    confirm.disabled = true;
    summary.textContent = "Counting…";
    const answer = await post(mine.path, { ...mine.body, dryRun: true }).catch((error) => ({ error }));
    if (mine !== counted) return;
    const count = answer.data?.count;
    summary.textContent =
      answer.error?.message ?? (count ? `${plural(count, "job")} will be replayed.` : "There is nothing to replay.");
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
      ? h("p", null, "It is sent again to ", h("code", null, subscriber.subscriberUrl), ".")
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
      field("Jobs", select("status", status, subscriberId ? STATUSES.slice(0, 2) : STATUSES)),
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
