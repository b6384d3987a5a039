// Calls the API.
import { parseKeeping, stringify } from "./exact-json.js";
import { savedKey, signOut } from "./session.js";

const TIMEOUT_MS = 90_000;

export class ApiError extends Error {
  /** `details` lists the fields that were refused, each as {field, message}. */
  constructor(status, message, details = []) {
    super(message);
    Object.assign(this, { status, details });
  }
}

/** `keep` marks the parts of the answer that stay text: see parseKeeping. `etag` is sent as If-Match. */
export async function call(method, path, { body, keep, key, etag } = {}) {
  let response, text;
  try {
    response = await fetch(`..${path}`, {
      method,
      headers: {
        Authorization: `Bearer ${key ?? savedKey()}`,
        ...(body && { "Content-Type": "application/json" }),
        ...(etag && { "If-Match": etag }),
      },
      body: body && stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "Fanpost does not answer. Check that it is running.");
  }
  if (response.ok) return parseKeeping(text, keep);
  if (response.status === 401 && !key) signOut();
  const { message = `The server answered ${response.status}.`, details } = errorIn(text) ?? {};
  throw new ApiError(response.status, message, details);
}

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
