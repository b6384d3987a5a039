"""Fanpost and the bullmq baseline, in alternating runs."""

from statistics import median

from bench import bodies
from bench.scenarios import MASK, latency, report, throughput
from bench.systems import baseline, fanpost


def scenarios(options, scale=1):
    github = bodies.github(options.payloads)
    return {
        "single": lambda api: throughput(api, 12_000 * scale, 1),
        "fanout": lambda api: throughput(api, 3000 * scale, 10),
        "github": lambda api: throughput(api, 3000 * scale, 3, samples=github, settings=MASK),
        "slow": lambda api: throughput(api, 2000 * scale, 10, manner="slow"),
    }


def medians(runs):
    return {
        key: medians([run[key] for run in runs]) if isinstance(value, dict) else median(run[key] for run in runs)
        for key, value in runs[0].items()
    }


async def compare(options):
    chosen = scenarios(options) | {"latency": latency}
    runs = {(system, name): [] for system in (fanpost, baseline) for name in chosen}
    for _ in range(options.runs):
        for system in (fanpost, baseline):
            with system() as api:
                for name, scenario in chosen.items():
                    runs[system, name].append(await scenario(api))
    for name in chosen:
        ours, theirs = medians(runs[fanpost, name]), medians(runs[baseline, name])
        ratio = {"ratio": round(ours["per_s"] / theirs["per_s"], 2)} if "per_s" in ours else {}
        report(name, **ratio, fanpost=ours, baseline=theirs)


async def tenfold(options):
    for scale in (1, 10):
        with fanpost() as api:
            for name, scenario in scenarios(options, scale).items():
                report(f"{name} at scale {scale}", **await scenario(api))


async def scaling(_):
    """Measures added notifiers. Both subscribers take a second to answer, so the windows are the limit, not the CPU."""
    for notifiers in (1, 2, 4):
        with fanpost("--notifiers", str(notifiers)) as api:
            figures = await throughput(api, 2500 * notifiers, 2, manner="slower", warm=2000 * notifiers)
            report(f"{notifiers} notifiers", per_s=figures["per_s"])
