import { go } from "../core/address.js";
import { get, patch, post, remove } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { time } from "../core/format.js";
import { notify } from "../core/notices.js";
import { poll } from "../core/polling.js";
import { badge, card, columns, facts, heading, link, muted, padded, row } from "../parts/blocks.js";
import { copyable } from "../parts/copying.js";
import { openDialog } from "../parts/dialog.js";
import { button, form, submitButton } from "../parts/forms.js";
import { replayMany } from "../parts/replay.js";
import { readSubscriber, subscriberFields } from "../parts/subscriber-form.js";
import { backlogOf, limitsOf, switchButton } from "../parts/subscriber-table.js";

const ADVICE = {
  down: "Its deliveries wait without spending attempts. One is tried at least every minute, until it answers.",
  disabled: "Its deliveries fail without a request. Enable it, and then replay them.",
  paused: "Its deliveries wait until you resume it.",
};

function secretCard(id) {
  const shown = h("div", { class: "stack" },
    h("div", { class: "copyable" }, h("code", null, `whsec_${"•".repeat(24)}`)));
  const show = ({ data }) => shown.replaceChildren(
    copyable(data.secret, "secret"),
    data.oldSecretExpiresAt ? muted("The old secret also signs until ", time(data.oldSecretExpiresAt), ".") : "");
  const rotate = () => openDialog({
    title: "Rotate the signing secret?",
    content: "Both secrets sign for 24 hours. Give the subscriber the new one within that time.",
    confirm: "Rotate secret",
    work: async () => show(await post(`/subscribers/${id}/secret/rotate`)),
  });
  const reveal = async () => show(await get(`/subscribers/${id}/secret`));
  return card("Signing secret",
    [button("Reveal", reveal, { class: "small" }), button("Rotate…", rotate, { class: "small" })],
    padded(shown, muted("Any Standard Webhooks library verifies deliveries with it.")));
}

const confirmDeletion = ({ id, pipelineId }) => openDialog({
  title: "Delete this subscriber?",
  content: "Its open deliveries are cancelled. To keep them, pause it instead.",
  confirm: "Delete subscriber",
  danger: true,
  async work() {
    await remove(`/subscribers/${id}`);
    notify("Subscriber deleted.");
    go(`/pipelines/${pipelineId}`);
  },
});

export async function subscriberPage({ id, signal }) {
  const [top, health] = [h("div"), padded()];
  let subscriber;
  const replay = () =>
    replayMany({ pipelines: [[subscriber.pipelineId, subscriber.pipelineName]], subscriberId: id, done: refresh });
  const refresh = await poll({
    signal,
    intervalMs: 3000,
    load: () => get(`/subscribers/${id}`),
    show({ data }) {
      subscriber = data;
      update(top, heading(data.url, ["Subscriber of ", link(`/pipelines/${data.pipelineId}`, data.pipelineName)],
        switchButton(data, () => refresh()),
        button("Replay…", () => replay()),
        button("Delete…", () => confirmDeletion(data), { class: "danger" })));
      update(health,
        facts([
          ["Status", badge(data.status)],
          ["Waiting", backlogOf(data)],
          ["Limits", limitsOf(data)],
          ["Down since", data.downSince && time(data.downSince)],
          ["Cause", data.cause],
        ]),
        ADVICE[data.status] && h("p", { class: "callout" }, ADVICE[data.status]));
    },
  });
  const save = async (values) => {
    await patch(`/subscribers/${id}`, readSubscriber(values));
    notify("Settings saved.");
    await refresh();
  };
  return [
    top,
    columns(
      h("div", { class: "stack" }, card("Health", null, health), secretCard(id)),
      card("Settings", null, padded(form(save, subscriberFields(subscriber), row(submitButton("Save settings")))))),
  ];
}
