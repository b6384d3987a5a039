// Calls the API.
import { parseKeeping, stringify } from "./exact-json.js";
import { savedKey, signOut } from "./session.js";

/** Stands for a saved secret. Sent back, it keeps that secret. */
export const HIDDEN = "***";

const TIMEOUT_MS = 90_000;
const NO_ANSWER = "Fanpost does not answer. Check that ingest is running.";
const PROXY_FAILURES = [502, 503, 504];
const KEY_REFUSED = "Your key is no longer accepted. It may have expired or been revoked.";

let signOuts = 0;
addEventListener("signout", () => signOuts++);

export class ApiError extends Error {
  /** `details` lists the fields that were refused, each as {field, message}. */
  constructor(status, message, details = []) {
    super(message);
    Object.assign(this, { status, details });
  }
}

/** Resolves to the answer's body, as `read` takes it from the response. `etag` is sent as If-Match. */
async function exchange(method, path, read, { body, key, etag, idempotencyKey } = {}) {
  let response, text;
  try {
    response = await fetch(`..${path}`, {
      method,
      headers: {
        Authorization: `Bearer ${key ?? savedKey()}`,
        ...(body && { "Content-Type": "application/json" }),
        ...(etag && { "If-Match": etag }),
        ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
      },
      body: body && stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.ok) return await read(response);
    text = await response.text();
  } catch {
    throw new ApiError(0, NO_ANSWER);
  }
  const fallback = PROXY_FAILURES.includes(response.status) ? NO_ANSWER : `The server answered ${response.status}.`;
  const { message = fallback, details } = errorIn(text) ?? {};
  throw new ApiError(response.status, message, details);
}

/** A call that outlasts its sign-in never settles, so its outcome reaches neither the sign-in page nor the next key. */
async function send(method, path, read, options) {
  const signOutsBefore = signOuts;
  const [{ value, reason }] = await Promise.allSettled([exchange(method, path, read, options)]);
  if (signOuts === signOutsBefore && reason?.status === 401 && !options?.key) signOut(KEY_REFUSED);
  if (signOuts !== signOutsBefore) return new Promise(() => {});
  if (reason) throw reason;
  return value;
}

/** `keep` marks the parts of the answer that stay text: see parseKeeping. */
export const call = async (method, path, { keep, ...options } = {}) =>
  parseKeeping(await send(method, path, (response) => response.text(), options), keep);

/** Resolves to the bytes of a download, and the name that the API gives it. */
export const getFile = (path) => send("GET", path, async (response) => ({
  name: /filename="([^"]+)"/.exec(response.headers.get("Content-Disposition"))?.[1] ?? "download.bin",
  content: await response.blob(),
}));

function errorIn(text) {
  try {
    return JSON.parse(text).error;
  } catch {
    return null; // A proxy in front answered with a page of its own.
  }
}

export const get = (path, keep) => call("GET", path, { keep });
export const post = (path, body = {}, keep = undefined) => call("POST", path, { body, keep });
export const patch = (path, body, etag) => call("PATCH", path, { body, etag });
export const remove = (path, etag) => call("DELETE", path, { etag });
