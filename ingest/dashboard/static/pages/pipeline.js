import { get, post } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { notify } from "../core/notices.js";
import { may, mayEditPipelines, maySeeSecrets } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { dryRun } from "../parts/actions/dry-run.js";
import { actionsEditor } from "../parts/actions/editor.js";
import { card, columns, empty, heading, link, muted, padded, row, settingsError } from "../parts/blocks.js";
import { copyable } from "../parts/clipboard.js";
import { openDialog } from "../parts/dialog.js";
import { button, submitButton } from "../parts/forms/controls.js";
import { editor } from "../parts/forms/editor.js";
import { PIPELINE } from "../parts/forms/resources.js";
import { listing } from "../parts/listing.js";
import { pipelineHealth } from "../parts/pipelines/health.js";
import { rejectionList } from "../parts/pipelines/rejection-list.js";
import { providerName } from "../parts/pipelines/source-fields.js";
import { verifyTokenCard } from "../parts/pipelines/verify-token.js";
import { addSubscribers } from "../parts/subscribers/add-dialog.js";
import { SUBSCRIBER_FILTERS, subscriberColumns } from "../parts/subscribers/columns.js";
import { replayPipeline } from "../parts/verbs/on-period.js";

function sourceCard({ id, source, sourceUrl }, changed) {
  const rotate = () => openDialog({
    title: "Replace the source URL?",
    content: "The present URL stops working at once, so every sender needs the new one.",
    confirm: "Replace URL",
    danger: true,
    async work() {
      await post(`/pipelines/${id}/token/rotate`);
      await changed();
      notify("Source URL replaced.");
    },
  });
  return card("Source URL", button("Replace…", rotate, { class: "small" }), padded(
    // The key replaces the element, because selected text is never updated and the old URL would stay.
    h("div", { "data-key": sourceUrl }, copyable(sourceUrl, "source URL")),
    source
      ? muted("Give it to the sender. A request that fails the provider's check is refused.")
      : muted("Anyone who has it can send. Try ", h("code", null, `curl -d '{"hello":"world"}'`), " with it.")));
}

function actionFields({ actions }) {
  const { element, read } = actionsEditor(actions);
  return { element, read: () => ({ actions: read() }) };
}

export async function pipelinePage({ id, signal }) {
  const [health, source] = [pipelineHealth(), h("div")];
  let pipeline = null;
  const refresh = await poll({
    signal,
    intervalMs: 5000,
    load: () => Promise.all([PIPELINE.read(id), get(`/pipelines/${id}/activity`)]),
    show([fresh, activity]) {
      pipeline = fresh;
      health.show(pipeline, activity.data);
      update(source, settingsError(pipeline) || (maySeeSecrets() && sourceCard(pipeline, changed)));
    },
  });
  const actions = editor({
    kind: PIPELINE,
    stored: pipeline,
    fieldsOf: actionFields,
    buttons: row(submitButton("Save actions")),
    saved: () => notify("Actions saved."),
  });
  async function changed() {
    await actions.catchUp();
    await Promise.all([refresh(), subscribers.refresh()]);
  }
  const [subscribers, rejections] = await Promise.all([
    listing({
      path: `/pipelines/${id}/subscribers`,
      signal,
      limit: 10,
      filters: SUBSCRIBER_FILTERS,
      columns: () => subscriberColumns(changed),
      whenEmpty: () => empty("No subscribers yet", "Until it has one, webhooks are stored and go nowhere."),
    }),
    rejectionList(id, signal),
  ]);
  const adder = may("POST /pipelines/{id}/subscribers")
    && button("Add subscriber…", () => addSubscribers(id, changed), { class: "small" });
  const actionsCard = card("Actions", muted("run in order"), padded(actions.element));
  // Without actions in the request, a dry run takes the saved ones.
  const dryRunCard = () => card("Dry run", mayEditPipelines() && muted("with your unsaved changes"),
    padded(dryRun(id, actions.element, () => (mayEditPipelines() ? actions.fields().read() : {}),
      () => pipeline.subscribers ?? [])));
  return [
    heading(pipeline.name, [!pipeline.settingsError && `${providerName(pipeline.source)} · `,
      h("span", { class: "mono" }, id)],
      link(`/jobs?pipelineId=${id}`, "Jobs", "button"),
      link(`/audit?pipelineId=${id}`, "History", "button"),
      may("POST /pipelines/{id}/replay") && button("Replay…", () => replayPipeline(id, refresh)),
      link(`/pipelines/${id}/edit`, "Settings", "button")),
    verifyTokenCard(id),
    source,
    ...health.elements,
    card("Subscribers", adder, subscribers.element),
    !pipeline.settingsError && (may("POST /pipelines/{id}/test") ? columns(actionsCard, dryRunCard()) : actionsCard),
    card("Requests that made no job", null, rejections.element),
  ];
}
