// Meta's generated verify token. The API returns it once, so it is held in memory until the pipeline's page shows it.
import { HIDDEN } from "../../core/api.js";
import { card, muted, padded } from "../blocks.js";
import { copyable } from "../clipboard.js";

const unseen = new Map();
addEventListener("signout", () => unseen.clear());

export function holdVerifyToken({ id, source }) {
  if (source?.verifyToken && source.verifyToken !== HIDDEN) unseen.set(id, source.verifyToken);
}

export function verifyTokenCard(pipelineId) {
  const token = unseen.get(pipelineId);
  unseen.delete(pipelineId);
  return token && card("Verify token", null, padded(
    copyable(token, "verify token"),
    muted("Give it to Meta with the source URL. Copy it now, because it is shown only this once.")));
}
