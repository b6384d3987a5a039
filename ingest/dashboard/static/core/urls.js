// Subscribers' URLs, as people type them.

// A comma or semicolon may be part of a URL, so it only separates before a space, the end, or another URL. A URL in a
// query belongs to that query, as in the API.
const SEPARATOR = /(?<![,;])[,;]*\s[\s,;]*|(?<![,;])[,;]+(?:$|(?=https?:\/\/)(?<![?#]\S*))/i;

const parsed = (url) => (URL.canParse(url) ? new URL(url) : null);

/** The URLs in a text, each once. */
export function urlsOf(text) {
  const urls = text.split(SEPARATOR).filter(Boolean);
  const wrong = urls.findIndex((url) => !/^https?:\/\//i.test(url));
  if (wrong >= 0) {
    const hint = wrong > 0 ? " Write a space inside a URL as %20." : "";
    throw new Error(`${urls.length > 1 ? `URL ${wrong + 1}` : "The URL"} must start with http:// or https://.${hint}`);
  }
  return [...Map.groupBy(urls, (url) => parsed(url)?.href ?? url).values()].map(([first]) => first);
}

/** Whether the API refuses to keep hidden values for the new URL. It keeps them on a move from HTTP to HTTPS. */
export function isOtherHost(oldUrl, newUrl) {
  const [old, fresh] = [parsed(oldUrl), parsed(newUrl)];
  if (!old || !fresh) return false;
  const upgraded = old.protocol === "http:" && !old.port && fresh.origin === `https://${old.hostname}`;
  return old.origin !== fresh.origin && !upgraded;
}

/** Where a request goes. It leaves out the credentials, because the API never returns a password. */
export function targetOf(url) {
  const parts = parsed(url);
  return parts ? parts.origin + parts.pathname + parts.search : url;
}
