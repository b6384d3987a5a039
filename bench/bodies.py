"""What the benchmarks send."""

import json

from bench.systems import node_modules


def of_size(size_bytes):
    """Returns an order with enough items to reach the size."""
    count = max(1, size_bytes // 58)
    return json.dumps(
        {"user": "ada", "items": [{"sku": f"A-{n:04}", "qty": n, "note": "x" * 16} for n in range(count)]}
    )


SMALL = [of_size(16 * 58)]


def github(path):
    """Returns the bodies in `path`, one JSON object a line, or else the examples of octokit/webhooks (MIT)."""
    if path:
        return path.read_text().splitlines()
    events = json.loads((node_modules() / "@octokit/webhooks-examples/api.github.com/index.json").read_text())
    return [json.dumps(example, separators=(",", ":")) for event in events for example in event["examples"]]


def numbered(samples):
    tails = [sample.encode()[1:] for sample in samples]
    return lambda n: b'{"_seq":%d,"key":%d,"password":"hunter2",' % (n, n % 100) + tails[n % len(tails)]
