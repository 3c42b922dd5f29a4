"""Print the guard's figures beside their targets.

    python benchmarks/guard.py cylinder_nektar_wake.mat [PART ...]

The guard was tuned on seeds below 1000. The fits and the simulations are kept in --cache.
"""

import argparse
import time
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np
from guard_scenes import HALF, INTERVAL, PROBE_NOISE, VERDICTS, Channel, Wake, tampered
from threadpoolctl import threadpool_limits

PARTS = ("stand_ins", "detection", "changes", "false_alarms", "diagnosis", "density", "speed")
LASTING = ("dropout", "stuck", "bias", "scaling", "drift", "replay", "several scaled alike")
FIRST = 10  # rows before anything happens


def row(what: str, measured: str, target: str) -> None:
    print(f"| {what} | {measured} | {target} |", flush=True)


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.table = options, []
        self.seeds = range(options.seed, options.seed + options.layouts)
        self.wake = Wake(options.wake, options.cache)

    @cached_property
    def sites(self) -> list:
        return [self.wake.probes(seed) for seed in self.seeds]

    @cached_property
    def channel(self) -> Channel:
        return Channel(self.options.cache)

    @cached_property
    def pumped(self) -> list:
        return [self.channel.probes(seed) for seed in self.seeds[::2]]

    def stand_ins(self) -> None:
        halves, cuts = [], []
        for site, true, _ in self.sites:
            for kind in LASTING:
                count = site.random.integers(1, 5)
                run = site.run(tampered(site, true, kind, FIRST, count)[0])
                halves.append((np.where(run.measured, np.nan, run.value - true), run.std, true))
            run = site.run(true * np.nan)
            cuts.append((run.value - true, run.std, true))
        cases = ("1 to 4 of 8 tampered with", halves, "0.55%, 2.1%"), ("all cut", cuts, "1%, 4.3%")
        for name, runs, target in cases:
            errors, stds, true = np.transpose(runs, (1, 0, 2, 3))
            squares = (
                np.array([errors, true + 0 * errors]).reshape(2, len(self.sites), -1, 4, 2) ** 2
            )
            sums = np.nansum(squares, axis=(2, 3))
            overall, each = np.sqrt(np.divide(*sums.sum(axis=1))), np.sqrt(np.divide(*sums))
            worst = np.quantile(each, 0.9, axis=0)
            figures = f"{overall[0]:.2%}, {overall[1]:.2%}"
            figures += f"; nine layouts in ten within {worst[0]:.2%}, {worst[1]:.2%}"
            row(f"Stand-ins' error in U and V, {name}", figures, target)
            self._coverage(name, errors[:, FIRST:], stds[:, FIRST:], 3, FIRST)
        runs = [
            (site.run(np.full((3000, 8), np.nan)), on(np.ones(3000))) for site, _, on in self.sites
        ]
        errors, stds = np.transpose(
            [(run.value - true, run.std) for run, true in runs], (1, 0, 2, 3)
        )
        self._coverage("all cut, the wake continued", errors, stds, 3, 0)

    def _coverage(self, name: str, errors, stds, parts: int, first: int) -> None:
        covered = np.where(np.isnan(errors), np.nan, np.abs(errors) < 1.96 * stds)
        shares = [f"{np.nanmean(part):.1%}" for part in np.array_split(covered, parts, axis=1)]
        rows = f"samples {first + 1} to {first + errors.shape[1]:,} in thirds"
        row(f"95% intervals, {name}, {rows}", ", ".join(shares), "90 to 99%")

    def detection(self) -> None:
        delays, named, spikes = [], [], []
        for site, true, _ in self.sites:
            spread = np.sqrt(
                np.mean([site.run(site.noisy(true)).errors ** 2 for _ in range(8)], (0, 1))
            )
            for sensor, tag in enumerate(site.guard.tags):
                start, sign = site.random.integers(FIRST, 40), site.random.choice([-1, 1])
                readings = site.noisy(true)[: start + 30]
                readings[start:, sensor] += 3 * sign * spread[sensor]
                run = site.run(readings)
                events = [e for e in run.events if e.raised >= site.time(start)]
                caught = not run.measured[-1, sensor] and events
                delays.append(
                    (events[0].raised - site.time(start)) / INTERVAL if caught else np.inf
                )
                named.append({e.tags for e in events} == {(tag,)})
            for _ in range(8):
                readings, rows = site.noisy(true), np.arange(FIRST, HALF, 11)[:8]
                sensors = site.random.permutation(8)
                readings[rows, sensors] += 7 * site.random.choice([-1, 1], 8) * spread[sensors]
                measured = site.run(readings).measured[rows]
                spikes += list(zip(~measured[range(8), sensors], (~measured).sum(1), strict=True))
        figures = f"{np.isfinite(delays).mean():.1%} caught, median delay {np.median(delays):.0f}"
        figures += f", named in {np.mean(named):.1%}, of {len(delays)}"
        row("Lasting errors of 3 deviations", figures, "99%, 3 samples, 95%")
        caught, blamed = np.transpose(spikes)
        figures = f"{caught.mean():.1%} caught, named in {np.mean(caught * blamed == 1):.1%}"
        row("Spikes of 7 deviations", f"{figures}, of {len(spikes):,}", "99%, 95%")

    def changes(self) -> None:
        shares = []
        for site, _, continued in self.sites:
            for size in (-0.05, -0.03, 0.02, 0.03, 0.05):
                true = continued(1 + size * (np.arange(HALF) >= FIRST))
                shares.append(site.run(site.noisy(true)).measured[FIRST:].mean())
        self._passing("A jump of 2 to 5% in speed, Raissi's wake rescaled", shares)
        for name, what in (("step", "jump of 4%"), ("ramp", "ramp of 5%")):
            runs = [
                s.run(s.noisy(true[name]), self.channel.commands[name]) for s, true in self.pumped
            ]
            self._passing(f"A {what} in speed, channel", [run.measured[40:].mean() for run in runs])

    def _passing(self, what: str, shares: list) -> None:
        figures = (
            f"{np.mean(shares):.1%} pass; 95% or more in {np.mean(np.array(shares) >= 0.95):.0%}"
        )
        row(what, f"{figures} of {len(shares)} runs", "95% pass")

    def false_alarms(self) -> None:
        runs = [site.run(site.noisy(on(np.ones(5000)))) for site, _, on in self.sites]
        self._alarms("the wake continued", runs)
        command = self.channel.commands["set points"]
        runs = [s.run(s.noisy(true["set points"]), command) for s, true in self.pumped * 10]
        self._alarms("the channel with set-point changes", runs)

    def _alarms(self, name: str, runs: list) -> None:
        steps, events = sum(len(run.value) for run in runs), sum(len(run.events) for run in runs)
        withheld = sum((~run.measured).any(axis=1).sum() for run in runs)
        figures = f"{events / steps * 1e4:.2f} events, and {withheld / steps * 1e4:.2f} steps with "
        figures += f"a reading withheld, from {steps:,} steps"
        row(f"False alarms in 10,000 steps, {name}", figures, "under 1")

    def diagnosis(self) -> None:
        counts = {kind: Counter() for kind in VERDICTS}
        for site, true, continued in self.sites * 2:
            for kind in VERDICTS:
                start = site.random.integers(FIRST, 40)
                if kind == "real change":
                    size = site.random.choice([-1, 1]) * site.random.uniform(0.02, 0.06)
                    readings = site.noisy(continued(1 + size * (np.arange(HALF) >= start)))
                else:
                    count = site.random.integers(2, 5) if kind.startswith("several") else 1
                    readings = tampered(site, true, kind, start, count)[0]
                events = [e for e in site.run(readings).events if e.raised >= site.time(start)]
                longest = max(events, key=lambda e: (e.end or np.inf, -e.raised), default=None)
                counts[kind][longest.verdict if longest else "missed"] += 1
        right = sum(counts[kind][verdict] for kind, verdict in VERDICTS.items())
        total = sum(count.total() for count in counts.values())
        row("Verdicts", f"{right / total:.1%} right, of {total}", "90%")
        verdicts = ["fault", "undetermined", "attack", "process", "missed"]
        self.table = [["Scenario", *verdicts], ["---"] * 6]
        for kind, count in counts.items():
            cells = [f"**{count[v]}**" if v == VERDICTS[kind] else str(count[v]) for v in verdicts]
            self.table.append([kind, *cells])

    def density(self) -> None:
        for placed in (True, False):
            for noise in (0.01, PROBE_NOISE):
                self._density(noise, placed)

    def _density(self, noise: float, placed: bool) -> None:
        delays, start = [], 50
        for seed in self.seeds:
            site, _, continued = self.wake.probes(
                seed, "uvuvpppp", np.repeat([PROBE_NOISE, noise], 4), placed
            )
            density = 1 + site.random.choice([-0.02, 0.02]) * (np.arange(450) >= start)
            events = site.run(site.noisy(continued(np.ones(450), density))).events
            times = [e.raised for e in events if (e.kind, e.verdict) == ("density", "process")]
            delays.append((min(times, default=np.inf) - site.time(start)) / INTERVAL)
        figures = f"{np.isfinite(delays).mean():.0%} of {len(delays)} within 400 samples"
        if np.isfinite(np.median(delays)):
            figures += f", median delay {np.median(delays):.0f}"
        row(
            f"A 2% change of density: 4 velocities, 4 {'placed' if placed else 'random'} taps "
            f"at {noise:.0%} noise",
            figures,
            "flagged",
        )

    def speed(self) -> None:
        site, _, continued = self.wake.probes(self.seeds[0], "uv" * 16)
        state, steps, seconds, held = site.guard.start(), self.options.steps, 0.0, []
        for first in range(0, steps, 10_000):
            true = continued(np.ones(10_000), first=first)
            readings, began = site.noisy(true), time.process_time()
            for offset, reading in enumerate(readings):
                state = site.guard.step(state, site.time(first + offset), reading, reading[:0])[0]
            seconds += time.process_time() - began
            held.append(len(state.to_json()))
        figures = f"{seconds / steps * 1e3:.2f} ms; the saved state stays within "
        figures += f"{min(held) / 1e3:.0f} to {max(held) / 1e3:.0f} kB over {steps:,} steps"
        row("A step with 32 tags", figures, "under 1 ms, constant")
        readings = tampered(site, continued(np.ones(1000)), "several biased", FIRST, 16)[0]
        began = time.process_time()
        site.run(readings)
        row("The same with 16 of them lying", f"{time.process_time() - began:.2f} ms", "under 1 ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wake", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--layouts", type=int, default=40)
    parser.add_argument("--steps", type=int, default=1_000_000, help="for the speed")
    parser.add_argument("--cache", type=Path, default=Path("out/guard"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        benchmark = Benchmark(options)
        print("| What | Measured | Target |\n|---|---|---|")
        for part in options.parts or PARTS:
            getattr(benchmark, part)()
    print("".join(f"\n| {' | '.join(cells)} |" for cells in benchmark.table))


if __name__ == "__main__":
    main()
