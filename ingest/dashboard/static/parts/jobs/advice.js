// The API's advice on a job, each with the buttons that help.
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { may, mayEditPipelines, mayEditSubscribers } from "../../core/permissions.js";
import { link, row } from "../blocks.js";
import { button } from "../forms/controls.js";
import { maySwitch, switchSubscriber } from "../subscribers/switch.js";
import { actOnWaiting, isOffered, replayJob } from "../verbs/on-job.js";

function controlsFor({ subscriberId, jobId }, job, refresh) {
  const to = job.subscribers.find((each) => each.subscriberId === subscriberId);
  const switchTo = (name) => async () =>
    switchSubscriber((await get(`/subscribers/${subscriberId}`)).data, name, refresh);
  const replay = () => isOffered("replay", job) && button("Replay it…", () => replayJob(job, to, refresh));
  return {
    retry: () => isOffered("retry", job) && button("Retry it now…", () => actOnWaiting("retry", job, to, refresh)),
    cancel: () => isOffered("cancel", job) && button("Cancel it…", () => actOnWaiting("cancel", job, to, refresh)),
    replay,
    replayAll: replay,
    reprocess: () =>
      isOffered("replay", job) && button("Reprocess it…", () => replayJob(job, to, refresh, ["reprocess"])),
    resume: () => maySwitch("Resume") && button("Resume subscriber", switchTo("Resume")),
    enable: () => maySwitch("Enable") && button("Enable subscriber", switchTo("Enable")),
    editSubscriber: () => mayEditSubscribers() && link(`/subscribers/${subscriberId}`, "Edit subscriber", "button"),
    editPipeline: () => mayEditPipelines() && link(`/pipelines/${job.pipelineId}`, "Edit actions", "button"),
    addSubscriber: () =>
      may("POST /pipelines/{id}/subscribers") && link(`/pipelines/${job.pipelineId}`, "Add a subscriber", "button"),
    openJob: () => jobId && link(`/jobs/${jobId}`, "Open the earlier job", "button"),
  };
}

export const adviceList = (job, refresh) =>
  job.advice.map((advice) => {
    const controls = controlsFor(advice, job, refresh);
    return h("div", { class: "callout advice", "data-key": `${advice.subscriberId} ${advice.actions}` },
      h("p", null, advice.message), row(advice.actions.map((name) => controls[name]?.())));
  });
