// The fields of a provider preset. Each provider shows only the settings that it takes.
import { h } from "../core/dom.js";
import { field, fields, input, linesOf, numberInput, numberOf, select, textArea } from "./forms.js";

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
  verifyToken: text("Verify token", { placeholder: "The secret" }),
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

export function sourceFields(source) {
  const choices = Object.entries(PROVIDERS).map(([provider, [name]]) => [provider, name]);
  const chosen = select("provider", source?.provider, [["", "None: accept any sender"], ...choices]);
  const settings = h("div", { class: "stack" });
  chosen.onchange = () => {
    settings.hidden = !chosen.value;
    if (!chosen.value) return settings.replaceChildren();
    const saved = source?.provider === chosen.value ? source : {};
    settings.replaceChildren(
      field("Secret", textArea("secret", [saved.secret ?? []].flat().join("\n"), { rows: 2, required: true }),
        `To rotate, give one a line: any of them passes.${saved.secret ? " *** keeps the saved one." : ""}`),
      fields(PROVIDERS[chosen.value][1].map((name) => SETTINGS[name](name, saved[name]))));
  };
  chosen.onchange();
  return [field("Provider", chosen, "A preset checks signatures, answers handshakes and drops repeats."), settings];
}

export function readSource(values) {
  if (!values.provider) return null;
  const secrets = linesOf(values.secret);
  const source = { provider: values.provider, secret: secrets.length === 1 ? secrets[0] : secrets };
  for (const name of PROVIDERS[values.provider][1]) {
    if (!values[name] && name !== "username") continue; // Some senders use an empty user name.
    source[name] = TIMED.includes(name) ? numberOf(values[name]) : values[name];
  }
  return source;
}
