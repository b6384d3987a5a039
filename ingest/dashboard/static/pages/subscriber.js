import { go } from "../core/address.js";
import { get, patch, remove } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { waitingOf } from "../core/format.js";
import { notify } from "../core/notices.js";
import { may, mayEditSubscribers } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { subscriberDryRun } from "../parts/actions/dry-run.js";
import { card, empty, heading, link, muted, padded, row, settingsError } from "../parts/blocks.js";
import { openDialog } from "../parts/dialog.js";
import { button, submitButton } from "../parts/forms/controls.js";
import { acceptsDestinations } from "../parts/forms/duplicates.js";
import { editor, unlessChanged } from "../parts/forms/editor.js";
import { SUBSCRIBER } from "../parts/forms/resources.js";
import { forgetUnsaved } from "../parts/forms/unsaved.js";
import { deliveryColumns } from "../parts/jobs/columns.js";
import { destinationCard } from "../parts/subscribers/destination-card.js";
import { urlsIn } from "../parts/subscribers/destination-fields.js";
import { subscriberFields } from "../parts/subscribers/form.js";
import { jobsOf, subscriberFigures, subscriberHealth } from "../parts/subscribers/health.js";
import { secretCard } from "../parts/subscribers/secret-card.js";
import { switchButton } from "../parts/subscribers/switch.js";
import { table } from "../parts/table.js";
import { actOnSubscriber, replayToSubscriber } from "../parts/verbs/on-period.js";

const RECENT_DELIVERIES = 10;

const backlogWarning = (subscriber) =>
  `This cancels its backlog, which is now ${waitingOf(subscriber)}. To keep the backlog, pause it instead.`;

async function checkDestination(changes, subscriber) {
  if (!["url", "exchange", "routingKey"].some((name) => name in changes)) return changes;
  const checked = changes.url ? { ...changes, url: urlsIn(changes)[0] } : changes;
  const { id, pipelineId } = subscriber;
  return (await acceptsDestinations([{ ...subscriber, ...checked }], pipelineId, id)) ? checked : null;
}

export async function subscriberPage({ id, signal }) {
  const [top, address, health] = [h("div"), h("div"), padded()];
  const [figures, recent] = [h("div", { class: "figures" }), h("div")];
  const path = `/subscribers/${id}`;
  let [subscriber, revealedUrl] = [null, null];

  async function changed() {
    await settings.catchUp();
    await refresh();
  }

  function showUrl() {
    const revealed = revealedUrl === subscriber.url;
    update(address, destinationCard(subscriber, revealed, () => {
      getSelection().removeAllRanges(); // Selected text is never updated, so a selected URL would stay.
      revealedUrl = revealed ? null : subscriber.url;
      showUrl();
    }));
  }

  // The dialog names the backlog's size, so that is read again first.
  async function confirmEnding({ consequence, request, done, ...question }) {
    await refresh();
    let { etag } = subscriber;
    async function reload() {
      await refresh();
      ({ etag } = subscriber);
    }
    openDialog({
      ...question,
      content: `${backlogWarning(subscriber)} ${consequence}`,
      danger: true,
      work: () => unlessChanged(request(etag), reload).then(done),
    });
  }

  const disable = () => confirmEnding({
    title: "Disable this subscriber?",
    consequence: "Webhooks that arrive while it is disabled fail without a request.",
    confirm: "Disable subscriber",
    request: (etag) => patch(path, { disabled: true }, etag),
    done: changed,
  });
  const confirmDeletion = () => confirmEnding({
    title: "Delete this subscriber?",
    consequence: "Deleting cannot be undone.",
    confirm: "Delete subscriber",
    request: (etag) => remove(path, etag),
    done() {
      forgetUnsaved();
      notify("Subscriber deleted.");
      go(`/pipelines/${subscriber.pipelineId}`);
    },
  });
  const verbButton = (label, verb) =>
    may(`POST /subscribers/{id}/${verb}`) && button(label, () => actOnSubscriber(verb, id, refresh));

  const refresh = await poll({
    signal,
    intervalMs: 3000,
    load: () => Promise.all(
      [SUBSCRIBER.read(id), get(`${path}/activity`), get(jobsOf({ id }, { limit: RECENT_DELIVERIES }))]),
    show([data, { data: activity }, { data: jobs }]) {
      subscriber = data;
      const pipeline = link(`/pipelines/${data.pipelineId}`, data.pipelineName);
      update(top, heading(data.name ?? (data.pull ? "A subscriber that pulls" : data.displayUrl),
        ["Subscriber of ", pipeline, " · ", h("span", { class: "mono" }, id)],
        link(jobsOf(data), "Jobs", "button"),
        link(`/audit?target=${id}`, "History", "button"),
        switchButton(data, changed),
        !data.disabled && may("PATCH /subscribers/{id}", "disabled")
          && button("Disable…", disable, { class: "danger", "data-key": "disable" }),
        may("DELETE /subscribers/{id}") && button("Delete…", confirmDeletion, { class: "danger" })));
      showUrl();
      update(health, subscriberHealth(data, activity));
      update(figures, subscriberFigures(data, activity));
      update(recent, jobs.length ? table(deliveryColumns(id), jobs) : empty("No deliveries yet"));
    },
  });
  const settings = editor({
    kind: SUBSCRIBER,
    stored: subscriber,
    fieldsOf: subscriberFields,
    buttons: row(submitButton("Save settings")),
    check: (changes) => checkDestination(changes, subscriber),
    async saved() {
      await refresh();
      notify("Settings saved.");
    },
  });
  const tryOut = mayEditSubscribers() && !subscriber.settingsError
    && subscriberDryRun(subscriber.pipelineId, settings.element, () => settings.fields().readActions(),
      (content) => card("Dry run", muted("the pipeline's actions, then its own as typed"), padded(content)));
  return [
    top,
    card("Health", [
      verbButton("Retry now…", "retry"),
      verbButton("Cancel waiting…", "cancel"),
      may("POST /pipelines/{id}/replay") && button("Replay…", () => replayToSubscriber(subscriber, refresh)),
      verbButton("Backfill…", "backfill"),
    ], health),
    figures,
    card("Recent deliveries", [
      link(jobsOf(subscriber, { deliveryStatus: "failed" }), "Failed", "button small"),
      link(jobsOf(subscriber, { deliveryStatus: "unsent" }), "Never sent", "button small"),
    ], recent),
    h("div", { class: "columns beside-form" },
      h("div", { class: "stack" }, address, may("GET /subscribers/{id}/secret") && secretCard(id, changed)),
      card("Settings", null, padded(settingsError(subscriber) || settings.element)),
      tryOut),
  ];
}
