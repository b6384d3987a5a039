"""The API, as a user calls it."""

import asyncio
import uuid

import aiohttp
import requests

from tests.harness.background import run
from tests.harness.waiting import until

FINISHED = ("completed", "failed", "cancelled", "filtered")


class Client:
    def __init__(self, url, key):
        self.url, self.key = url, key

    def request(self, method, path, json=None, **options):
        headers = {"Authorization": f"Bearer {self.key}", **options.pop("headers", {})}
        return requests.request(method, self.url + path, json=json, headers=headers, timeout=90, **options)

    def call(self, method, path, json=None, **options):
        """What a successful call answers under `pipeline` or `data`."""
        response = self.request(method, path, json, **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text[:500]}"
        answer = response.json()
        return answer["pipeline"] if "pipeline" in answer else answer["data"]

    def pipeline(self, *subscribers, **settings):
        """Each subscriber is an endpoint, a URL, or the long form."""
        entries = [each if isinstance(each, dict) else {"url": getattr(each, "url", each)} for each in subscribers]
        return self.call("POST", "/pipelines", {"name": uuid.uuid4().hex, "subscribers": entries, **settings})

    def post(self, pipeline, body=b"{}", content_type="application/json", headers=None, suffix="", method="POST"):
        """A dict or list is sent as JSON."""
        data = {"data": body} if isinstance(body, bytes) else {"json": body}
        url = f"{self.url}/webhooks/{pipeline['sourceToken']}{suffix}"
        headers = {"Content-Type": content_type, **(headers or {})}
        return requests.request(method, url, headers=headers, timeout=90, allow_redirects=False, **data)

    def send(self, pipeline, body=b"{}", **options):
        response = self.post(pipeline, body, **options)
        assert response.status_code == 202, response.text
        return response.json()["jobId"]

    def send_many(self, pipeline, bodies, at_once=16, headers=None):
        """Answers the job ids in the order of the bodies."""
        url, numbered, ids = f"{self.url}/webhooks/{pipeline['sourceToken']}", enumerate(bodies), {}

        async def sender(session):
            for number, body in numbered:
                async with session.post(url, json=body, headers=headers) as response:
                    assert response.status == 202, await response.text()
                    ids[number] = (await response.json())["jobId"]

        async def send_all():
            async with aiohttp.ClientSession() as session:
                await asyncio.gather(*(sender(session) for _ in range(at_once)))

        run(send_all())
        return [ids[number] for number in range(len(ids))]

    def job(self, job_id):
        return self.call("GET", f"/jobs/{job_id}")

    def job_when(self, job_id, condition, timeout_s=20):
        return until(
            lambda: condition(job := self.job(job_id)) and job, timeout_s, lambda: str(self.job(job_id))[:2000]
        )

    def finished(self, job_id, timeout_s=20):
        return self.job_when(job_id, lambda job: job["status"] in FINISHED, timeout_s)

    def settled(self, pipeline, timeout_s=30):
        """Waits until none of the pipeline's jobs is unfinished."""

        def unfinished(status):
            return self.call("GET", "/jobs", params={"pipelineId": pipeline["id"], "status": status, "limit": 1})

        until(lambda: not unfinished("pending") and not unfinished("processing"), timeout_s, "all jobs finished", 0.1)

    def change_subscriber(self, subscriber, **change):
        return self.call("PATCH", f"/subscribers/{subscriber['id']}", change)
