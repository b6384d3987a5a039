// Creates a pipeline, or changes its settings.
import { go } from "../core/address.js";
import { get, patch, post, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { notify } from "../core/notices.js";
import { actionsEditor } from "../parts/actions-editor.js";
import { card, heading, link, muted, padded, row } from "../parts/blocks.js";
import { openDialog } from "../parts/dialog.js";
import { button, checkbox, field, form, input, linesOf, submitButton, textArea } from "../parts/forms.js";
import { readRetry, retryFields } from "../parts/retry-fields.js";
import { readSource, sourceFields } from "../parts/source-fields.js";

const confirmDeletion = ({ id, name }) => openDialog({
  title: `Delete ${name}?`,
  content: "Its source URL stops working and its open deliveries are cancelled. Its jobs stay readable.",
  confirm: "Delete pipeline",
  danger: true,
  async work() {
    await remove(`/pipelines/${id}`);
    notify("Pipeline deleted.");
    go("/pipelines");
  },
});

export async function pipelineFormPage({ id }) {
  const pipeline = id ? (await get(`/pipelines/${id}`)).pipeline : { forwardHeaders: [] };
  const actions = id ? null : actionsEditor([]);

  async function save(values) {
    const settings = {
      name: values.name,
      source: readSource(values),
      retry: readRetry(values),
      forwardHeaders: values.forwardHeaders.split(/[\s,]+/).filter(Boolean),
      alerts: Boolean(values.alerts),
    };
    const answer = id
      ? await patch(`/pipelines/${id}`, settings)
      : await post("/pipelines", { ...settings, actions: actions.read(), subscriberUrls: linesOf(values.urls) });
    notify(id ? "Settings saved." : "Pipeline created.");
    go(`/pipelines/${answer.pipeline.id}`);
  }

  return h("div", { class: "stack column" },
    heading(id ? `Settings of ${pipeline.name}` : "New pipeline", null,
      id && button("Delete…", () => confirmDeletion(pipeline), { class: "danger" })),
    form(save,
      card("Source", null, padded(
        field("Name", input("name", pipeline.name, { required: true, maxlength: 200 })),
        sourceFields(pipeline.source))),
      actions && card("Actions", muted("You can dry-run them once the pipeline exists."), padded(actions.element)),
      card("Delivery", null, padded(
        !id && field("Subscriber URLs", textArea("urls", "", { placeholder: "https://example.com/hook" }),
          "One a line."),
        retryFields(pipeline.retry),
        field("Headers to pass on", input("forwardHeaders", pipeline.forwardHeaders.join(", ")),
          "Comma-separated. The provider's event type and delivery id always are."),
        checkbox("alerts", pipeline.alerts, "Send Fanpost's own alerts through this pipeline"))),
      row(
        submitButton(id ? "Save settings" : "Create pipeline"),
        link(id ? `/pipelines/${id}` : "/pipelines", "Cancel", "button"))));
}
