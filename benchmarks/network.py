"""The guard on water networks: every figure of docs/network.md. All readings are simulated.

    python benchmarks/network.py WATER [PART ...] [--models Net3.inp ky4.inp ...] [--keep DIR]

WATER holds batadal/, ltown/ and bwdf/. `test` scores BATADAL's test set, and runs only if it is
named: nothing may be set from it.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from network_scenes import DAY, HOUR, generated, measured, raided, sensors_of, simulated, tampered

from flowmend.plants import build_guard
from flowmend.plants.network import open_network

KINDS = {"L": "level", "F": "flow", "S": "status", "P": "pressure"}
HISTORY = 14  # days, in the simulated towns


def calibrated(name, network, history, sensors):
    """The guard, its configuration, and the CPU time that it took."""
    plant = {"network": network, "history": history}
    if ARGS.keep:
        plant["calibration"] = ARGS.keep / f"{name}.calibration"
    config, start = {"plant": plant, "sensors": sensors}, time.process_time()
    return build_guard(config), config, time.process_time() - start


def replayed(guard, table):
    """The times, the events, which rows are in alarm, (2, rows, tags) the values and their
    standard deviations, and the CPU time of a step."""
    times = table.iloc[:, 0]
    times = (times if times.dtype.kind in "if" else times.dt.as_unit("s").astype(int)).to_numpy()
    state, events, results, start = guard.start(), {}, [], time.process_time()
    for now, readings in zip(times, table.iloc[:, 1:].to_numpy(float), strict=True):
        state, trusted, news = guard.step(state, now, readings)
        events |= {event.number: event for event in news}
        results.append(trusted[:2])
    took, alarm = (time.process_time() - start) / len(times), np.zeros(len(times), bool)
    for event in events.values():
        alarm |= (times >= event.raised) & (times <= (event.end or np.inf))
    return times, list(events.values()), alarm, np.transpose(results, (1, 0, 2)), took


def blamed(events, first, last):
    """The tags that were disbelieved between two times."""
    during = [e for e in events if e.raised <= last and (e.end or np.inf) >= first]
    return {tag for e in during if e.verdict != "process" and e.kind != "stale" for tag in e.tags}


def batadal(name):
    table = pd.read_csv(ARGS.water / "batadal" / f"BATADAL_{name}.csv", skipinitialspace=True)
    table["DATETIME"] = pd.to_datetime(table["DATETIME"], format="%d/%m/%y %H")
    return table.drop(columns="ATT_FLAG", errors="ignore")


def tagged(table):
    return {tag: {"measures": KINDS[tag[0]], "at": tag[2:]} for tag in table.columns[1:]}


@cache
def ctown():
    history = batadal("dataset03")
    sensors = tagged(history)
    guard, config, took = calibrated("ctown", ARGS.water / "batadal/CTOWN.INP", history, sensors)
    print(f"C-Town: calibrated in {took:.0f} s")
    return guard, config


def scored(dataset, name):
    """By the competition's rule. An alarm runs from `raised` to `end`, for events of any kind."""
    table = batadal(name)
    times, events, alarm, values, _ = replayed(ctown()[0], table)
    replaced = values[0] != table.iloc[:, 1:].to_numpy(float)
    attacks = pd.read_csv(ARGS.water / "batadal/attacks.csv").query("dataset == @dataset")
    inside, early, delays = *np.zeros((2, len(times)), bool), []
    for attack in attacks.fillna("").itertuples():
        first, last = (pd.Timestamp(each).timestamp() for each in (attack.start, attack.end))
        own = (times >= first) & (times <= last)
        inside, early = inside | own, early | (times == first - HOUR)
        delays.append(alarm[own].argmax() / own.sum() if alarm[own].any() else 1)
        hours = dict(zip(table.columns[1:], replaced[own].sum(axis=0), strict=True))
        named = sorted(blamed(events, first, last), key=lambda tag: -hours[tag])
        false = attack.falsified_tags.split()
        print(
            f"  {attack.id}: in alarm {alarm[own].sum()} of {own.sum()} h, after "
            f"{delays[-1] * own.sum():.0f} h; false: {' '.join(false) or 'none'}; replaced for "
            f"hours: {', '.join(f'{tag} {hours[tag]}' for tag in named) or 'none'}"
        )
    timely, found, quiet = 1 - np.mean(delays), alarm[inside].mean(), 1 - alarm[~inside].mean()
    print(
        f"{dataset}: S {(timely + (found + quiet) / 2) / 2:.3f}, S_TTD {timely:.3f}, "
        f"TPR {found:.3f}, {alarm[~inside].sum()} false-alarm hours of {(~inside).sum()}, "
        f"{alarm[early].sum()} of them in the hour before an event"
    )


def training():
    scored("dataset04", "dataset04")


def test():
    scored("test", "test_dataset")


def withheld():
    """Each level in turn, over 14 quiet days of dataset04, after a day with all tags."""
    history, table = batadal("dataset03"), batadal("dataset04")[: 15 * 24]
    print("tank, flowmend's RMS error, its 95% intervals' coverage, ridge regression's error")
    errors = []
    for column, tag in enumerate(table.columns[1:8]):
        blind = table.copy()
        blind.loc[24:, tag] = np.nan
        value, std = replayed(ctown()[0], blind)[3][:, 24:, column]
        true, others = table[tag][24:].to_numpy(), table.columns[1:].drop(tag)
        centre, scale = history[others].mean(), history[others].std() + 1e-9
        x, new = (((each[others] - centre) / scale).to_numpy() for each in (history, table[24:]))
        y = history[tag].to_numpy()
        ridges = [
            y.mean() + new @ np.linalg.solve(x.T @ x + penalty * np.eye(len(x.T)), x.T @ y)
            for penalty in np.geomspace(1e-4, 1e3, 15)
        ]
        # Ridge regression gets the penalty that suits these very days best.
        rms = [np.sqrt(np.mean((each - true) ** 2)) for each in (value, *ridges)]
        errors.append((rms[0], min(rms[1:])))
        covered = np.mean(np.abs(value - true) < 1.96 * std)
        print(f"  {tag} {errors[-1][0]:.3f} m, {covered:.0%}, {errors[-1][1]:.3f} m")
    print("mean {:.3f} m against {:.3f} m".format(*np.mean(errors, axis=0)))


def speed():
    config, start = ctown()[1], time.perf_counter()
    guard = build_guard(config)
    print(f"a second start took {time.perf_counter() - start:.1f} s")
    _, _, alarm, _, step = replayed(guard, batadal("dataset03"))
    print(f"a year took {step * len(alarm):.0f} s of CPU time; {alarm.sum()} hours in alarm")


def town(network, days, seed, real=None):
    sensors, first = sensors_of(network, seed), HISTORY * 24
    truth = simulated(network, sensors, HISTORY + days, HOUR, seed, real)
    readings, name = measured(network, sensors, truth, seed), Path(network.name).stem
    guard, _, took = calibrated(f"{name} {seed}", network, readings[:first], sensors)
    return name, sensors, truth, readings, guard, took


def untuned():
    """The hour after a spell is counted neither as normal nor as part of it."""
    networks = [generated(size, size) for size in ARGS.sizes] + [*map(open_network, ARGS.models)]
    print("network, nodes, tags, caught, of, no other tag, normal hours in alarm, of, s, ms a step")
    for network in networks:
        name, sensors, truth, readings, guard, took = town(network, ARGS.days, 7)
        lying, spells = tampered(network, sensors, truth, readings, HISTORY * 24, 7)
        times, events, alarm, _, step = replayed(guard, lying)
        normal, named = np.ones(len(times), bool), []
        for spell in spells:
            normal[spell.rows.start : spell.rows.stop + 1] = False
            named.append(blamed(events, *times[spell.rows][[0, -1]]))
        pairs = list(zip(spells, named, strict=True))
        print(
            f"  {name}, {len(network.nodes)}, {len(sensors)}, {sum(s.tag in n for s, n in pairs)}, "
            f"{len(spells)}, {sum({s.tag} == n for s, n in pairs)}, {alarm[normal].sum()}, "
            f"{normal.sum()}, {took:.0f}, {1e3 * step:.1f}"
        )


def raids():
    """Simulated events like BATADAL's, on C-Town with its tags, at two levels of noise."""
    network, first = open_network(ARGS.water / "batadal/CTOWN.INP"), 28 * 24
    sensors = tagged(batadal("dataset04"))
    for seed, noise in ((11, 0.1), (12, 1.0)):
        truth, _, readings, events = raided(network, sensors, first, 21, seed, noise)
        guard = calibrated(f"raids {seed}", network, readings[:first], sensors)[0]
        _, _, alarm, (values, stds), _ = replayed(guard, readings[first:])
        replaced, tags = values != readings.to_numpy(float)[first:, 1:], np.array(guard.tags)
        inside, after, named = *np.zeros((2, len(alarm)), bool), []
        for event in events:
            rows = slice(event.rows.start - first, event.rows.stop - first)
            inside[rows], after[rows.stop : rows.stop + 24] = True, True
            false, shares = np.isin(tags, event.tags), replaced[rows].mean(axis=0)
            named += [shares[false].any() and shares[~false].max() < 0.25] * bool(event.tags)
        covered = np.abs(values - truth.to_numpy(float)[first:, 1:]) < 1.96 * stds
        print(
            f"raids at {noise} of the noise: {alarm[inside].mean():.0%} of their hours in alarm, "
            f"{alarm[after].sum()} h in the days after {len(events)}, and "
            f"{alarm[~inside & ~after].sum()} of {(~inside & ~after).sum()} other hours; "
            f"right tags in {sum(named)} of {len(named)}; levels' intervals hold "
            f"{covered[replaced & np.char.startswith(tags, 'L_')].mean():.0%}"
        )


def stand_in(guard, table, tag, true):
    """A level withheld after the first day."""
    blind = table.reset_index(drop=True)
    first = int((blind.iloc[:, 0].diff().cumsum() / blind.iloc[:, 0].diff().sum() < 1 / 15).sum())
    blind.loc[first:, tag] = np.nan
    value, std = replayed(guard, blind)[3][:, first:, guard.tags.index(tag)]
    errors = value - np.asarray(true)[first:]
    return f"{np.sqrt(np.mean(errors**2)):.3f} m, {np.mean(abs(errors) < 1.96 * std):.0%} covered"


def bwdf():
    """Six real districts drive a generated town, from a winter's history through the seasons."""
    inflows = pd.read_excel(ARGS.water / "bwdf/InflowData.xlsx", engine="calamine").iloc[:, 1:]
    for weeks in (1, -1, 2, -2, 4, -4, 8):
        inflows = inflows.fillna(inflows.shift(168 * weeks))
    real = (inflows / inflows.mean()).interpolate().to_numpy()[52 * 168 :, [1, 5, 7, 9, 0, 2]]
    _, _, truth, readings, guard, _ = town(generated(300, 2), 365, 3, real)
    _, events, alarm, *_ = replayed(guard, readings[HISTORY * 24 :])
    summer = slice(180 * 24, 195 * 24)
    errors = [stand_in(guard, readings[summer], t, truth[t][summer]) for t in guard.tags[:4]]
    print(f"BWDF: {alarm.mean():.2%} of hours in alarm, {len(events)} events; levels: {errors}")


def ltown():
    flows, levels = (
        pd.read_csv(ARGS.water / f"ltown/2019_SCADA_{name}.csv", sep=";", decimal=",")
        for name in ("Flows", "Levels")
    )
    table = flows.merge(levels)[:: ARGS.minutes // 5].astype({"Timestamp": "datetime64[s]"})
    sensors = {
        t: {"measures": "level" if t == "T1" else "flow", "at": t} for t in table.columns[1:]
    }
    day = DAY // 60 // ARGS.minutes
    guard = calibrated("ltown", ARGS.water / "ltown/L-TOWN.inp", table[: HISTORY * day], sensors)[0]
    _, events, alarm, *_ = replayed(guard, table[HISTORY * day :])
    summer, kinds = table[180 * day : 195 * day], pd.Series([e.kind for e in events]).value_counts()
    error = stand_in(guard, summer, "T1", summer["T1"])
    print(f"L-Town: {alarm.mean():.2%} of hours in alarm, {kinds.to_dict()}; level: {error}")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (training, raids, withheld, speed, untuned, bwdf, ltown, test)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("water", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1])
    parser.add_argument("--models", type=Path, nargs="*", default=[], help="for `untuned`")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 1000, 3000], help="likewise")
    parser.add_argument("--days", type=int, default=32, help="likewise")
    parser.add_argument("--minutes", type=int, default=60, help="between L-Town's rows")
    parser.add_argument("--keep", type=Path, help="a folder for the calibrations")
    ARGS = parser.parse_args()
    for part in ARGS.parts:
        parts[part]()
