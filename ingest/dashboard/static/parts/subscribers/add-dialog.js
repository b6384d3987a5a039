// The dialog that adds subscribers to a pipeline.
import { post } from "../../core/api.js";
import { plural } from "../../core/format.js";
import { notify } from "../../core/notices.js";
import { subscriberDryRun } from "../actions/dry-run.js";
import { openDialog, STAY_OPEN } from "../dialog.js";
import { fold } from "../forms/controls.js";
import { acceptsDestinations } from "../forms/duplicates.js";
import { urlsIn } from "./destination-fields.js";
import { subscriberFields } from "./form.js";

export function addSubscribers(pipelineId, changed) {
  const fields = subscriberFields();
  const dialog = openDialog({
    title: "Add a subscriber",
    content: [
      fields.element,
      subscriberDryRun(pipelineId, fields.element, fields.readActions, (tryOut) => fold("Dry run", false, tryOut)),
    ],
    confirm: "Add",
    async work(values) {
      const settings = fields.read(values);
      const urls = urlsIn(settings);
      if (!(await acceptsDestinations(urls.map((url) => ({ ...settings, url })), pipelineId))) return STAY_OPEN;
      let added = 0;
      try {
        for (; added < urls.length; added++) {
          await post(`/pipelines/${pipelineId}/subscribers`, { ...settings, url: urls[added] });
        }
      } catch (error) {
        if (!added) throw error;
        dialog.querySelector("[name=url]").value = urls.slice(added).join(" ");
        error.remark = `Added ${plural(added, "subscriber")}. The URLs that are left were not.`;
        throw error;
      } finally {
        if (added) await changed();
      }
      notify(`Added ${plural(added, "subscriber")}. A subscriber's page has its signing secret.`);
    },
  });
}
