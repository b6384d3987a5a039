// Where a subscriber's deliveries go, or how it fetches them.
import { h } from "../../core/dom.js";
import { duration } from "../../core/format.js";
import { maySeeSecrets } from "../../core/permissions.js";
import { card, facts, muted, padded } from "../blocks.js";
import { copyable } from "../clipboard.js";
import { button, group } from "../forms/controls.js";
import { providerName } from "../pipelines/source-fields.js";
import { kindOf } from "./destination-fields.js";

/** Returns the API's address, with any prefix of a proxy, quoted for a shell. */
const quotedUrl = (path) => `'${new URL(`..${path}`, location.href).href.replace(/\/$/, "").replaceAll("'", "%27")}'`;

const shellLines = (...lines) => lines.join(" \\\n  ");

/** It names the subscriber by its id, which needs no API key to look up, and is unique across pipelines. */
const listen = (id) => shellLines(
  `FANPOST_URL=${quotedUrl("/")} fanpost listen`,
  `--subscriber ${id}`,
  "--secret SIGNING_SECRET",
  "--forward http://localhost:8000/hook");

const curl = (path, body) => shellLines(
  `curl ${quotedUrl(path)}`,
  "-H 'Authorization: Bearer SIGNING_SECRET'",
  "-H 'Content-Type: application/json'",
  `-d '${JSON.stringify(body)}'`);

const example = (label, command, name, hint) => group(label, copyable(command, name), h("small", null, hint));

function settingFacts(subscriber) {
  const { method, exchange, routingKey, auth, tls, signAs, expiresAfterIdleSeconds: idleSeconds } = subscriber;
  return facts([
    ["Method", method !== "POST" && method],
    ["Exchange", kindOf(subscriber) === "broker" && (exchange || "The default exchange")],
    ["Routing key", routingKey],
    ["OAuth2 client", auth?.clientId],
    ["TLS", [tls?.certificate && "Client certificate", tls?.ca && "Own authority"].filter(Boolean).join(", ")],
    ["Also signed as", signAs && providerName(signAs)],
    ["Deleted when idle for", idleSeconds && duration(idleSeconds * 1000)],
  ]);
}

const pullCard = (subscriber) => card("How to fetch", null, padded(
  muted("Replace SIGNING_SECRET with this subscriber's signing secret."),
  example("Forward to a local handler", listen(subscriber.id), "listen command",
    "It fetches each delivery, sends it to your handler and reports the answer."),
  example("Or fetch deliveries yourself",
    curl(`/subscribers/${subscriber.id}/pull`, { max: 10, waitSeconds: 20, leaseSeconds: 60 }), "pull command",
    "An operator's key also works as the bearer token."),
  example("Then acknowledge them",
    curl(`/subscribers/${subscriber.id}/ack`, { receipts: ["RECEIPT"] }), "ack command",
    "Each delivery has a receipt. If you add an error, or the lease runs out, the attempt has failed."),
  settingFacts(subscriber)));

/** `toggle` reveals or hides the whole URL. */
export function destinationCard(subscriber, revealed, toggle) {
  const { url, displayUrl } = subscriber;
  if (subscriber.pull) return pullCard(subscriber);
  const hasMore = maySeeSecrets() && url !== displayUrl;
  return card("URL", hasMore && button(revealed ? "Hide URL" : "Reveal URL", toggle, { class: "small" }), padded(
    maySeeSecrets() && url && (revealed || !hasMore)
      ? copyable(url, "URL")
      : h("div", { class: "copyable" }, h("code", null, displayUrl)),
    hasMore && muted("What may be a token is hidden. A password is never shown."),
    settingFacts(subscriber)));
}
