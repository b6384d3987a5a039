// Where a subscriber's deliveries go: the kind of destination, and the URL if that kind has one.
import { HIDDEN } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { isBrokerUrl, isHttpUrl, urlsOf } from "../../core/urls.js";
import { field, input, select } from "../forms/controls.js";
import { FieldError, named, readAt } from "../forms/problems.js";

const KINDS = [["http", "HTTP URL"], ["broker", "RabbitMQ"], ["pull", "Pull: it fetches its deliveries"]];
export const EXAMPLE_URLS =
  { http: "https://example.com/hook", broker: "amqps://user:password@mq.example.com/vhost" };
const KINDS_THAT_TAKE = {
  method: ["http"],
  auth: ["http"],
  tls: ["http", "broker"],
  exchange: ["broker"],
  routingKey: ["broker"],
  expiresAfterIdleSeconds: ["pull"],
};

/** Whether the API takes a setting for this kind of destination. */
export const fits = (name, kind) => KINDS_THAT_TAKE[name]?.includes(kind) ?? true;

export function kindOf({ url, pull }) {
  if (url) return isBrokerUrl(url) ? "broker" : "http";
  return pull ? "pull" : "http";
}

const shownUrl = ({ url, displayUrl }) => (url ? displayUrl ?? url : "");

function urlHint(stored, kind) {
  if (stored?.displayUrl.includes(HIDDEN)) return "Each *** keeps what is saved in its place, on this host.";
  if (kind === "broker") return "Its path is the virtual host.";
  return stored ? "" : "Several URLs add one subscriber each.";
}

/** Returns the URL of each subscriber that the settings describe. Only HTTP URLs can be given several at once. */
export const urlsIn = (settings) => (kindOf(settings) === "http" ? urlsOf(settings.url) : [settings.url]);

export function requireBrokerUrl(control) {
  if (!isBrokerUrl(control.value)) throw new FieldError(control, "The URL must start with amqp:// or amqps://.");
}

/** `stored` is absent for a new subscriber. */
export function destinationFields(settings, stored) {
  const kind = select(null, kindOf(settings), KINDS);
  const url = input("url", shownUrl(settings), { autofocus: !stored });
  const urlField = named(field("URL", url, " "), "url", "The URL");
  const hint = urlField.querySelector("small");
  const pullHint = h("small", null, "It needs no URL and no open port.",
    !stored?.pull && " Once it is saved, its page shows how to fetch.");

  function showKind() {
    const pulls = kind.value === "pull";
    [urlField.hidden, pullHint.hidden, url.required] = [pulls, !pulls, !pulls];
    url.placeholder = EXAMPLE_URLS[kind.value] ?? "";
    hint.textContent = urlHint(stored, kind.value);
    hint.hidden = !hint.textContent;
  }

  kind.oninput = showKind;
  url.oninput = () => {
    if (isBrokerUrl(url.value)) kind.value = "broker";
    else if (isHttpUrl(url.value)) kind.value = "http";
    showKind();
  };
  showKind();
  const typedUrl = () => (kind.value === "pull" ? null : url.value.trim());

  function check() {
    if (kind.value === "broker") return requireBrokerUrl(url);
    if (isBrokerUrl(url.value)) throw new FieldError(url, "This URL is a RabbitMQ's. Choose that destination.");
    const { length } = readAt(url, () => urlsOf(url.value));
    if (!length) throw new FieldError(url, "Give a URL.");
    if (stored && length > 1) {
      throw new FieldError(url, "A subscriber has one URL. Add more subscribers on the pipeline's page.");
    }
  }

  const kindField = named(field("Destination", kind), "pull", "Destination");
  kindField.append(pullHint);
  return {
    element: [kindField, urlField],
    kind: () => kind.value,
    typedUrl,
    read() {
      const isAsStored = stored && kind.value === kindOf(stored) && typedUrl() === shownUrl(stored);
      if (kind.value !== "pull" && !isAsStored) check();
      return { url: typedUrl(), pull: kind.value === "pull" };
    },
  };
}
