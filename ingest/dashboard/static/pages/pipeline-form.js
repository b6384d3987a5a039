// Creates a pipeline, or changes its settings.
import { go } from "../core/address.js";
import { get, post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural, waitingOf } from "../core/format.js";
import { same } from "../core/merge.js";
import { notify } from "../core/notices.js";
import { may, mayEditPipelines, maySwitchAlerts } from "../core/permissions.js";
import { pipelineSchema } from "../core/schema.js";
import { dryRun } from "../parts/actions/dry-run.js";
import { actionsEditor } from "../parts/actions/editor.js";
import { card, heading, link, muted, padded, row, settingsError } from "../parts/blocks.js";
import { openDialog } from "../parts/dialog.js";
import { button, fold, form, submitButton, valuesOf } from "../parts/forms/controls.js";
import { acceptsName } from "../parts/forms/duplicates.js";
import { editor, unlessChanged } from "../parts/forms/editor.js";
import { PIPELINE } from "../parts/forms/resources.js";
import { readAll, settingField } from "../parts/forms/setting-fields.js";
import { forgetUnsaved, guardUnsaved } from "../parts/forms/unsaved.js";
import { respondFields } from "../parts/pipelines/respond-fields.js";
import { rebasedSource, sourceFields } from "../parts/pipelines/source-fields.js";
import { holdVerifyToken } from "../parts/pipelines/verify-token.js";
import { initialSubscribers } from "../parts/subscribers/initial-list.js";

const RECEIVING = ["eventTypeFrom", "idFrom", "acceptGet", "respond"];
const RETENTION = ["retentionDays", "bodyRetentionDays"];

async function confirmDeletion({ stored, rebase }) {
  const { data } = await get(`/pipelines/${stored().id}/activity?minutes=1`);
  const pending = data.pendingJobs ? `, and ${plural(data.pendingJobs, "job")} whose actions have not run` : "";
  openDialog({
    title: `Delete ${stored().name}?`,
    content: `This cancels its backlog, which is now ${waitingOf(data)}${pending}. `
      + "Its source URL stops working. Its jobs stay readable.",
    confirm: "Delete pipeline",
    danger: true,
    async work() {
      await unlessChanged(remove(`/pipelines/${stored().id}`, stored().etag), rebase);
      forgetUnsaved();
      notify("Pipeline deleted.");
      go("/pipelines");
    },
  });
}

/** `stored` is absent for a new pipeline, whose form also takes its actions and subscribers. */
function pipelineFields(settings, stored) {
  const source = sourceFields(settings.source, stored?.source);
  const actions = !stored && actionsEditor([]);
  const schema = pipelineSchema();
  const name = settingField(schema.name, settings.name, { required: true });
  const generated = Object.fromEntries(Object.values(schema)
    .filter((each) => !each["x-own-input"] && (each.name !== "alerts" || !mayEditPipelines() || maySwitchAlerts()))
    .map((each) => [each.name, (each.name === "respond" ? respondFields : settingField)(each, settings[each.name])]));
  const elementsOf = (names) => names.map((each) => generated[each].element);
  const subscribers = stored ? null : initialSubscribers();
  // Few senders need these, so they are folded away until one is set.
  const receiving = fold("Event type, repeats, GET and the answer",
    RECEIVING.some((each) => settings[each]), elementsOf(RECEIVING));
  const tried = h("div", { class: "stack" },
    card("Source", null, padded(name.element, source.element, receiving)),
    actions && card("Actions", muted("run in order"), padded(actions.element)));
  const readTried = () => ({ source: source.readForDryRun(valuesOf(tried.closest("form"))), actions: actions.read() });
  return {
    element: h("div", { class: "stack" },
      tried,
      actions && card("Dry run", muted("before you save"), padded(dryRun(null, tried, readTried))),
      card("Delivery", null, padded(
        subscribers?.element,
        elementsOf(Object.keys(generated).filter((each) => ![...RECEIVING, ...RETENTION].includes(each))))),
      card("Retention", null, padded(elementsOf(RETENTION)))),
    read: (values) => ({
      name: name.read(values) ?? "",
      source: source.read(values),
      ...readAll(generated, values),
      ...(actions && { actions: actions.read(), subscribers: subscribers.read() }),
    }),
    placeProblems: subscribers?.placeProblems,
    rebased: (base, mine, theirs) => rebasedSource(base.source, mine.source, theirs.source),
  };
}

function leave(pipeline, message) {
  forgetUnsaved();
  holdVerifyToken(pipeline);
  notify(message);
  go(`/pipelines/${pipeline.id}`);
}

function newPipelinePage() {
  const fields = pipelineFields({});
  const element = form(create, fields.element,
    row(submitButton("Create pipeline"), link("/pipelines", "Cancel", "button")));
  const blank = fields.read(valuesOf(element));
  guardUnsaved(element, () => !same(fields.read(valuesOf(element)), blank));
  let created = null;

  async function create(values) {
    const settings = fields.read(values);
    // The form can still be submitted until the next page replaces it.
    if (created || !(await acceptsName(settings.name))) return;
    try {
      created = (await post("/pipelines", settings)).pipeline;
    } catch (error) {
      fields.placeProblems(error);
      throw error;
    }
    leave(created, "Pipeline created.");
  }

  return [heading("New pipeline"), element];
}

async function settingsPage(id) {
  const pipeline = await PIPELINE.read(id);
  const settings = editor({
    kind: PIPELINE,
    stored: pipeline,
    fieldsOf: pipelineFields,
    buttons: row(submitButton("Save settings"), link(`/pipelines/${id}`, "Cancel", "button")),
    check: async (changes) => (!changes.name || (await acceptsName(changes.name, id)) ? changes : null),
    saved: (version) => leave(version, "Settings saved."),
  });
  return [
    heading(`Settings of ${pipeline.name}`, h("span", { class: "mono" }, id),
      may("DELETE /pipelines/{id}") && button("Delete…", () => confirmDeletion(settings), { class: "danger" })),
    pipeline.settingsError ? settingsError(pipeline) : settings.element,
  ];
}

export const pipelineFormPage = async ({ id }) =>
  h("div", { class: "stack column" }, id ? await settingsPage(id) : newPipelinePage());
