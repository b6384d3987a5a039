// Loads a job again and again. A job comes with its bodies, so a large one is watched through its row in the list.
import { withQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { Exact } from "../../core/exact-json.js";

const KEEP = { data: { payload: Exact, result: Exact, subscriberResults: [{ result: Exact }] } };
const LARGE_BYTES = 1e6;
const LARGE_DELIVERIES = 1000;
// A row does not show attempts, so a large job is also loaded when it is this old.
const OPEN_AGE_MS = 30_000;
const ENDED_AGE_MS = 300_000;

export const isOpen = ({ status }) => status === "pending" || status === "processing";

const bodiesOf = (job) => [job.payload, job.result, ...job.subscriberResults.map(({ result }) => result)];

const isLarge = (job) => bodiesOf(job).reduce((sum, { text }) => sum + text.length, 0) > LARGE_BYTES
  || job.subscribers.length > LARGE_DELIVERIES;

async function rowIsUnchanged(job) {
  const [since, until] = [0, 1].map((ms) => new Date(Date.parse(job.createdAt) + ms).toJSON());
  const { data } = await get(withQuery("/jobs", { pipelineId: job.pipelineId, since, until }));
  const row = data.find(({ id }) => id === job.id);
  return row && ["status", "error", "repeatCount", "bodiesDroppedAt"].every((name) => row[name] === job[name]);
}

export function jobLoader(id, subscriberId) {
  let [job, loadedMs] = [null, 0];
  const isRecent = () => performance.now() - loadedMs < (isOpen(job) ? OPEN_AGE_MS : ENDED_AGE_MS);
  return {
    async load() {
      const known = job;
      if (known && isLarge(known) && isRecent() && (await rowIsUnchanged(known))) return known;
      const { data } = await get(withQuery(`/jobs/${id}`, { subscriberId }), KEEP);
      [job, loadedMs] = [data, performance.now()];
      return data;
    },
    forget: () => (job = null),
  };
}
