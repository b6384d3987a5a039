import { get, patch, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { Exact } from "../core/exact-json.js";
import { time } from "../core/format.js";
import { notify } from "../core/notices.js";
import { actionsEditor } from "../parts/actions-editor.js";
import { card, columns, empty, heading, link, muted, padded, row } from "../parts/blocks.js";
import { copyable } from "../parts/copying.js";
import { openDialog } from "../parts/dialog.js";
import { dryRun } from "../parts/dry-run.js";
import { button, form, submitButton } from "../parts/forms.js";
import { replayMany } from "../parts/replay.js";
import { providerName } from "../parts/source-fields.js";
import { readSubscriber, subscriberFields } from "../parts/subscriber-form.js";
import { subscriberColumns } from "../parts/subscriber-table.js";
import { listing } from "../parts/table.js";

const REFUSAL_COLUMNS = [
  ["Cause", ({ status, message }) => [h("span", { class: "tag bad" }, status), " ", message], "lead"],
  ["Sender", ({ remoteAddress, userAgent }) => [remoteAddress, h("small", null, userAgent)]],
  ["Content type", ({ contentType }) => contentType],
  ["Refused", ({ rejectedAt }) => time(rejectedAt), "number"],
];

function sourceCard({ id, source, sourceUrl }) {
  const url = h("div", null, copyable(sourceUrl, "source URL"));
  const rotate = () => openDialog({
    title: "Replace the source URL?",
    content: "The present URL stops working at once, so every sender needs the new one.",
    confirm: "Replace URL",
    danger: true,
    async work() {
      const { pipeline } = await post(`/pipelines/${id}/token/rotate`);
      url.replaceChildren(copyable(pipeline.sourceUrl, "source URL"));
      notify("Source URL replaced.");
    },
  });
  return card("Source URL", button("Replace…", rotate, { class: "small" }), padded(
    url,
    source
      ? muted("Give it to the sender. A request that does not prove the secret is refused.")
      : muted("Anyone who has it can send. Try ", h("code", null, `curl -d '{"hello":"world"}'`), " with it.")));
}

function actionCards({ id, actions }) {
  const editor = actionsEditor(actions);
  const save = async () => {
    await patch(`/pipelines/${id}`, { actions: editor.read() });
    notify("Actions saved.");
  };
  return columns(
    card("Actions", muted("run in order"), padded(form(save, editor.element, row(submitButton("Save actions"))))),
    card("Dry run", muted("with your unsaved changes"), padded(dryRun(id, editor.read))));
}

export async function pipelinePage({ id, signal }) {
  const { pipeline } = await get(`/pipelines/${id}`, { pipeline: { actions: [{ config: Exact }] } });
  const [subscribers, refusals] = await Promise.all([
    listing({
      path: `/pipelines/${id}/subscribers`,
      signal,
      limit: 10,
      columns: (refresh) => subscriberColumns(refresh, false),
      whenEmpty: () => empty("No subscribers yet", "Add one, or webhooks are stored and go nowhere."),
    }),
    listing({
      path: `/pipelines/${id}/rejections`,
      signal,
      limit: 10,
      columns: () => REFUSAL_COLUMNS,
      whenEmpty: () => empty("Nothing was refused",
        "If a webhook is missing and not here, check the URL at the sender."),
    }),
  ]);
  const addSubscriber = () => openDialog({
    title: "Add a subscriber",
    content: subscriberFields(),
    confirm: "Add",
    async work(values) {
      await post(`/pipelines/${id}/subscribers`, readSubscriber(values));
      notify("Subscriber added. Its page has its signing secret.");
      await subscribers.refresh();
    },
  });
  return [
    heading(pipeline.name, [providerName(pipeline.source), " · ", h("span", { class: "mono" }, id)],
      link(`/jobs?pipelineId=${id}`, "Jobs", "button"),
      button("Replay…", () => replayMany({ pipelines: [[id, pipeline.name]], done: subscribers.refresh })),
      link(`/pipelines/${id}/edit`, "Settings", "button")),
    sourceCard(pipeline),
    actionCards(pipeline),
    card("Subscribers", button("Add subscriber…", addSubscriber, { class: "small" }), subscribers.element),
    card("Recent refusals", null, refusals.element),
  ];
}
