// Reveals and rotates a subscriber's signing secret.
import { get, post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { time } from "../../core/format.js";
import { notify } from "../../core/notices.js";
import { card, muted, padded } from "../blocks.js";
import { copyable } from "../clipboard.js";
import { openDialog } from "../dialog.js";
import { button, checkbox } from "../forms/controls.js";

export function secretCard(id, changed) {
  const shown = h("div", { class: "stack" },
    h("div", { class: "copyable" }, h("code", null, `whsec_${"•".repeat(24)}`)));
  const show = ({ data }) => shown.replaceChildren(
    copyable(data.secret, "secret"),
    data.oldSecretExpiresAt ? muted("The old secret also signs until ", time(data.oldSecretExpiresAt), ".") : "");
  const rotate = () => openDialog({
    title: "Rotate the signing secret?",
    content: [
      h("p", null, "Each old secret also signs for 24 hours. Give the subscriber the new one within that time."),
      checkbox("revokeOld", false, "Revoke the old secrets now, for example after a leak"),
    ],
    confirm: "Rotate secret",
    async work({ revokeOld }) {
      show(await post(`/subscribers/${id}/secret/rotate`, { revokeOld: Boolean(revokeOld) }));
      await changed();
      notify(revokeOld ? "Secret rotated. The old secrets no longer sign." : "Secret rotated.");
    },
  });
  const reveal = async () => show(await get(`/subscribers/${id}/secret`));
  return card("Signing secret",
    [button("Reveal", reveal, { class: "small" }), button("Rotate…", rotate, { class: "small" })],
    padded(shown, muted("Any Standard Webhooks library verifies deliveries with it.")));
}
