// Shows the sign-in page, or the page that the address names.
import { forgetKey, savedKey } from "./core/session.js";
import { h } from "./core/dom.js";
import { currentAddress } from "./core/address.js";
import { loadSchema } from "./core/schema.js";
import { applySavedTheme } from "./core/theme.js";
import { empty, link } from "./parts/blocks.js";
import { frame } from "./parts/frame.js";
import { mayLeave } from "./parts/unsaved.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { operationsPage } from "./pages/operations.js";
import { overviewPage } from "./pages/overview.js";
import { pipelinePage } from "./pages/pipeline.js";
import { pipelineFormPage } from "./pages/pipeline-form.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { signInPage } from "./pages/sign-in.js";
import { subscriberPage } from "./pages/subscriber.js";
import { subscribersPage } from "./pages/subscribers.js";

// A page takes {id, query, signal} and resolves to its content. The signal ends its polling when the user leaves.
const PAGES = [
  [/^\/$/, overviewPage],
  [/^\/pipelines$/, pipelinesPage],
  [/^\/pipelines\/new$/, pipelineFormPage],
  [/^\/pipelines\/([\w-]+)$/, pipelinePage],
  [/^\/pipelines\/([\w-]+)\/edit$/, pipelineFormPage],
  [/^\/subscribers$/, subscribersPage],
  [/^\/subscribers\/([\w-]+)$/, subscriberPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/([\w-]+)$/, jobPage],
  [/^\/operations$/, operationsPage],
];
const RETRY_MS = 3000;

const app = document.getElementById("app");
let visit = new AbortController();
let shell = null;

async function content({ path, query }, signal) {
  const [pattern, page] = PAGES.find(([each]) => each.test(path)) ?? [];
  if (!page) return empty("There is no such page", "Check the address.", link("/", "Go to the overview"));
  try {
    await loadSchema();
    return await page({ id: pattern.exec(path)[1], query, signal });
  } catch (error) {
    if (error.status === 404) return empty(error.message, "Check the id. It may also have been deleted, or expired.");
    if (error.status === 400) return empty("This address is not valid", error.message, link(path, "Clear its filters"));
    setTimeout(() => signal.aborted || show({ isRetry: true }), RETRY_MS);
    return empty("This page could not be loaded", `${error.message} The page keeps trying.`,
      h("button", { onclick: show }, "Try again"));
  }
}

async function show({ isRetry = false } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!savedKey()) {
    shell?.close();
    shell = null;
    document.title = "Sign in · Fanpost";
    app.replaceChildren(signInPage(show));
    app.querySelector("[type=password]").focus();
    return;
  }
  if (!shell) app.replaceChildren((shell = frame()).element);
  const address = currentAddress();
  shell.leave(address.path, isRetry);
  const page = await content(address, signal);
  if (!signal.aborted) shell.arrive(page);
}

applySavedTheme();
addEventListener("hashchange", async ({ oldURL }) => (await mayLeave(oldURL)) && show());
addEventListener("signout", () => {
  forgetKey();
  show();
});
show();
