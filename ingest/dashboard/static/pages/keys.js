import { remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { capitalized, time } from "../core/format.js";
import { notify } from "../core/notices.js";
import { ownKey } from "../core/permissions.js";
import { signOut } from "../core/session.js";
import { createKey } from "../parts/access/key-form.js";
import { badge, card, empty, firstFew, heading, link, muted, tag } from "../parts/blocks.js";
import { openDialog } from "../parts/dialog.js";
import { button } from "../parts/forms/controls.js";
import { listing } from "../parts/listing.js";

const MOST_NAMED = 3;

const isInUse = ({ id }) => id === ownKey().id;

const confirmRevoking = (key, refresh) => openDialog({
  title: `Revoke ${key.name}?`,
  content: [
    h("p", null, "The key that ends in ", h("code", null, key.ending), " stops working at once, and for good."),
    isInUse(key) && h("p", { class: "callout warn" }, "You are signed in with this key, so you will be signed out."),
  ],
  confirm: "Revoke key",
  danger: true,
  async work() {
    await remove(`/keys/${key.id}`);
    if (isInUse(key)) return signOut("You revoked the key that you were signed in with.");
    await refresh();
    notify("Key revoked.");
  },
});

function pipelinesOf({ pipelineIds, pipelineNames }) {
  if (!pipelineIds) return muted("All");
  const lines = pipelineIds.map((id, index) =>
    h("div", null, pipelineNames[index] ? link(`/pipelines/${id}`, pipelineNames[index], "subtle") : muted("Deleted")));
  return firstFew(lines, MOST_NAMED);
}

const timeOrNever = (moment) => (moment ? time(moment, { withYear: true }) : muted("Never"));

const columns = (refresh) => [
  ["Name", (key) => [h("b", null, key.name), " ", isInUse(key) && tag("in use here")], "lead"],
  ["Role", ({ role }) => capitalized(role)],
  ["Pipelines", pipelinesOf],
  ["Ends in", ({ ending }) => h("code", null, ending)],
  ["Status", ({ status }) => badge(status)],
  ["Last used", ({ lastUsedAt }) => timeOrNever(lastUsedAt), "number"],
  ["Expires", ({ expiresAt }) => timeOrNever(expiresAt), "number"],
  ["", (key) => button("Revoke…", () => confirmRevoking(key, refresh), { class: "small danger" }), "number"],
];

export async function keysPage({ signal }) {
  const { element, refresh } = await listing({
    path: "/keys",
    signal,
    columns,
    whenEmpty: () => empty("No keys yet", "Give each person and program its own, with no more than the role it needs."),
  });
  return [
    heading("Keys", "The server's own key is an admin, and is not listed.",
      button("New key…", () => createKey(refresh), { class: "primary" })),
    card(null, null, element),
  ];
}
