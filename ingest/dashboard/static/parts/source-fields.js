// The fields of a provider preset. Each provider shows only the settings that it takes.
import { h } from "../core/dom.js";
import { merged, same } from "../core/merge.js";
import { field, fields, input, numberInput, numberOf, select } from "./forms.js";
import { isSaved, secretList } from "./secret-list.js";

const TIMED = ["toleranceSeconds"];
const IDENTITY = ["idHeader", "eventHeader"];
const PROVIDERS = {
  github: ["GitHub", []],
  gitlab: ["GitLab", TIMED],
  stripe: ["Stripe", TIMED],
  shopify: ["Shopify", []],
  slack: ["Slack", TIMED],
  twilio: ["Twilio", []],
  zoom: ["Zoom", TIMED],
  meta: ["Meta", ["verifyToken"]],
  standard: ["Standard Webhooks", TIMED],
  hmac: ["Custom HMAC", ["header", "algorithm", "encoding", "prefix", "timestampHeader", ...TIMED, ...IDENTITY]],
  basic: ["Basic auth", ["username", ...IDENTITY]],
  header: ["Secret header", ["header", "prefix", ...IDENTITY]],
};

const text = (label, attributes) => (name, value) => field(label, input(name, value, attributes));
const oneOf = (label, ...choices) => (name, value) => field(label, select(name, value, choices.map((c) => [c, c])));
const SETTINGS = {
  toleranceSeconds: (name, value) => field("Timestamp tolerance (s)", numberInput(name, value, 300)),
  verifyToken: (name, value, isStored) => field("Verify token", input(name, value === "***" ? "" : value,
    { placeholder: isStored ? "Saved. Type to replace it." : "Leave it empty to have one generated." })),
  header: text("Header", { required: true }),
  algorithm: oneOf("Algorithm", "sha256", "sha1", "sha512"),
  encoding: oneOf("Encoding", "hex", "base64"),
  prefix: text("Prefix"),
  timestampHeader: text("Timestamp header"),
  username: text("User name"),
  idHeader: text("Delivery id header"),
  eventHeader: text("Event type header"),
};

export const providerName = (source) => (source ? PROVIDERS[source.provider]?.[0] ?? source.provider : "Any sender");

/** `stored` is the source that the server has. */
export function sourceFields(source, stored) {
  const choices = Object.entries(PROVIDERS).map(([provider, [name]]) => [provider, name]);
  const chosen = select("provider", source?.provider, [["", "None: accept any sender"], ...choices]);
  const settings = h("div", { class: "stack" });
  let secrets;
  chosen.onchange = () => {
    settings.hidden = !chosen.value;
    if (!chosen.value) return settings.replaceChildren();
    const [given, saved] = [source, stored].map((each) => (each?.provider === chosen.value ? each : {}));
    secrets = secretList([given.secret ?? saved.secret ?? []].flat());
    const shown = given.provider ? given : saved;
    settings.replaceChildren(
      secrets.element,
      fields(PROVIDERS[chosen.value][1].map((name) => SETTINGS[name](name, shown[name], name in saved))));
  };
  chosen.onchange();

  function read(values) {
    if (!values.provider) return null;
    const typed = { provider: values.provider, secret: secrets.read() };
    if (!typed.secret.length) throw new Error("Give a secret, or choose None as the provider.");
    for (const name of PROVIDERS[values.provider][1]) {
      if (!values[name] && name !== "username") continue; // Some senders use an empty user name.
      typed[name] = TIMED.includes(name) ? numberOf(values[name]) : values[name];
    }
    return typed;
  }

  return {
    element: [field("Provider", chosen, "A preset checks signatures, answers handshakes and spots repeats."), settings],
    read,
  };
}

/**
 * Merges my changes to a source into theirs. Saved secrets are known only by their places, which their change may have
 * shifted unseen, so my removal of one is not carried over.
 */
export function rebasedSource(base, mine, theirs) {
  if (same(mine, base)) return { source: theirs };
  if (!mine) return { source: null };
  const added = mine.secret.filter((secret) => !isSaved(secret));
  if (mine.provider !== theirs?.provider) return { source: { ...mine, secret: added } };
  const removed = base?.provider === mine.provider && base.secret.some((secret) => !mine.secret.includes(secret));
  return {
    source: { ...merged(base, mine, theirs), secret: [...theirs.secret, ...added] },
    remark: removed && "The saved secrets may have changed, so all are listed again. Remove again any that must go.",
  };
}
