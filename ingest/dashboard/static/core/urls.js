// Subscribers' URLs, as people type them.

// A comma or semicolon may be part of a URL, so it only separates before a space, the end, or another URL. Inside a
// query, what follows could be either a value or the next subscriber, so `urlsOf` refuses that.
const SEPARATOR = /(?<![,;])[,;]*\s[\s,;]*|(?<![,;])[,;]+(?:$|(?=https?:\/\/)(?<![?#]\S*))/i;

const parsed = (url) => (URL.canParse(url) ? new URL(url) : null);

export const isHttpUrl = (url) => /^\s*https?:\/\//i.test(url);
export const isBrokerUrl = (url) => /^\s*amqps?:\/\//i.test(url);

// `origin` is "null" for a scheme that browsers do not know, such as amqp.
const originOf = ({ protocol, host }) => `${protocol}//${host.toLowerCase()}`;

/** The HTTP URLs in a text, each once. */
export function urlsOf(text) {
  const urls = text.split(SEPARATOR).filter(Boolean);
  const wrong = urls.findIndex((url) => !isHttpUrl(url));
  if (wrong >= 0 && isBrokerUrl(urls[wrong])) throw new Error("Add a RabbitMQ by itself, apart from HTTP URLs.");
  if (wrong >= 0) {
    const hint = wrong > 0 ? " Write a space inside a URL as %20." : "";
    throw new Error(`${urls.length > 1 ? `URL ${wrong + 1}` : "The URL"} must start with http:// or https://.${hint}`);
  }
  if (urls.some((url) => /[,;]https?:\/\//i.test(url))) {
    throw new Error("A URL's query runs into another URL. If they are two, put a space between them. "
      + "If they are one, write the comma as %2C or the semicolon as %3B.");
  }
  return [...Map.groupBy(urls, (url) => parsed(url)?.href ?? url).values()].map(([first]) => first);
}

/** Whether the API refuses to keep hidden values for the new URL. It keeps them on a move from HTTP to HTTPS. */
export function isOtherHost(oldUrl, newUrl) {
  const [old, fresh] = [parsed(oldUrl), parsed(newUrl)];
  if (!old || !fresh) return false;
  const upgraded = old.protocol === "http:" && !old.port && fresh.origin === `https://${old.hostname}`;
  return originOf(old) !== originOf(fresh) && !upgraded;
}

/** Where a delivery goes. It leaves out the credentials, because the API never returns a password. */
export function targetOf({ url, exchange, routingKey }) {
  const parts = parsed(url);
  const address = parts ? originOf(parts) + parts.pathname + parts.search : url;
  return JSON.stringify([address, exchange || "", routingKey || ""]);
}
