"""Poll readings from Modbus TCP devices, and serve the results as registers."""

import asyncio
import ipaddress
import json
import logging
import math
import struct
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from flowmend.readings.historian.cells import value_of
from flowmend.service.engine import Engine
from flowmend.service.settings import FORMATS, Device, Modbus, ModbusServer, Register, Settings
from flowmend.service.store import text

FIRST, WIDTH = 10, 6  # the first tag's address, and the registers of each
_STATES = {"waiting": 0, "live": 1, "stale": 2}
_QUALITIES, _STALE = {"u": 0, "m": 1, "s": 2}, 3
_READERS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_BITS = ("coil", "discrete")
_MOST_REGISTERS = 125  # in one request
_SHORTEST = 0.01  # seconds between polls
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would repeat itself at each poll


class Poller:
    """Registers have no times, so a sample's time is that of its poll."""

    def __init__(self, table: Modbus, engine: Engine) -> None:
        self._engine, self._devices = engine, table.poll
        self._interval = max(table.interval or engine.intake.interval, _SHORTEST)
        engine.links |= {_name(device): "not connected yet" for device in table.poll}

    async def run(self) -> None:
        timeout = min(max(self._interval / 2, 0.5), 3)
        clients = [
            AsyncModbusTcpClient(
                d.url.host, port=d.url.port, timeout=timeout, retries=0, reconnect_delay=0
            )
            for d in self._devices
        ]
        polls: dict[int, asyncio.Task] = {}
        try:
            while True:
                moment = datetime.fromtimestamp(round(time.time(), 3), UTC)
                due = [i for i in range(len(clients)) if i not in polls or polls[i].done()]
                polls |= {
                    i: asyncio.create_task(self._poll(clients[i], self._devices[i])) for i in due
                }
                if due:  # a device that hangs does not hold up the others
                    await asyncio.wait([polls[i] for i in due], timeout=timeout)
                answers = [polls[i].result() for i in due if polls[i].done()]
                if values := {name: x for answer in answers for name, x in answer.items()}:
                    self._engine.offer_at(moment, values)
                    self._engine.commit()
                turn = max(
                    time.time() // self._interval, round(moment.timestamp() / self._interval)
                )
                await asyncio.sleep(
                    min((turn + 1) * self._interval - time.time(), 2 * self._interval)
                )
        finally:
            for client in clients:
                client.close()

    async def _poll(self, client: Any, device: Device) -> dict[str, float | None]:
        values, problem = {}, None
        try:
            if not (client.connected or await client.connect()):
                raise OSError("no connection")
            for table, start, count, registers in _blocks(device):
                read = getattr(client, _READERS[table])
                answer = await read(start, count=count, device_id=device.unit)
                words = getattr(answer, "bits" if table in _BITS else "registers", [])
                if answer.isError() or len(words) < count:
                    problem = f"it refuses to give {count} from address {start} ({table})"
                    continue
                for name, register in registers.items():
                    raw = _decoded(words[register.address - start :], register, device.word_order)
                    values[name] = value_of(raw * register.scale + register.offset)
        except (ModbusException, OSError) as error:
            client.close()
            problem = str(error)
        self._engine.report(_name(device), problem)
        return values


def _name(device: Device) -> str:
    return f"{device.url} unit {device.unit}"


def _width(register: Register) -> int:
    return 1 if register.table in _BITS else struct.calcsize(f">{FORMATS[register.type]}") // 2


def _blocks(device: Device) -> Iterator[tuple[str, int, int, dict[str, Register]]]:
    """Registers that touch are read together. A gap may hold an address that the device lacks."""
    block: dict[str, Register] = {}
    table, start, end = "", 0, 0
    for name, one in sorted(device.registers.items(), key=lambda i: (i[1].table, i[1].address)):
        reach = one.address + _width(one)
        if one.table != table or one.address > end or reach - start > _MOST_REGISTERS:
            if block:
                yield table, start, end - start, block
            block, table, start, end = {}, one.table, one.address, reach
        block[name], end = one, max(end, reach)
    if block:
        yield table, start, end - start, block


def _decoded(words: list[int], register: Register, order: str) -> float:
    if register.table in _BITS:
        return words[0]
    words = words[: _width(register)][:: 1 if order == "big" else -1]
    return struct.unpack(f">{FORMATS[register.type]}", struct.pack(f">{len(words)}H", *words))[0]


class Server(ModbusTcpServer):
    """Read-only. A tag keeps its address for as long as the store lasts."""

    def __init__(self, settings: Settings, table: ModbusServer, engine: Engine) -> None:
        self._settings, self.table, self.engine = settings, table, engine
        known = json.loads(engine.store.recall("registers") or "[]")
        self._slots = list(dict.fromkeys([*known, *engine.tags]))
        engine.store.remember("registers", text(self._slots))
        engine.registers = {tag: FIRST + WIDTH * self._slots.index(tag) for tag in engine.tags}
        count = FIRST + WIDTH * len(self._slots)
        block = SimData(0, count=count, datatype=DataType.REGISTERS, readonly=True)
        super().__init__(SimDevice(0, block, action=self._fill), address=(table.host, table.port))

    async def start(self) -> None:
        if not await self.listen():
            raise self._settings.taken("modbus.serve", self.table.host, self.table.port)

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Doorman(self, None, None, None)

    async def _fill(
        self, function: int, start: int, address: int, count: int, registers: list[int], new: Any
    ) -> ExcCodes | None:
        if function not in (3, 4):
            return ExcCodes.ILLEGAL_FUNCTION
        engine, state = self.engine, self.engine.state
        registers[:3] = engine.beats % 65536, _STATES[state], int(not engine.store.problem)
        for index, at in enumerate(engine.registers.values()):
            if address - WIDTH < at < address + count:
                pair, quality = [math.nan] * 2, 0
                if engine.recent:
                    step = engine.recent[-1]
                    pair = [step.values[index], step.stds[index]]
                    quality = _QUALITIES[step.qualities[index]] if state == "live" else _STALE
                with np.errstate(over="ignore"):
                    words = np.array(pair, ">f4").view(">u2").reshape(2, 2)
                words = words if self.table.word_order == "big" else words[:, ::-1]
                registers[at : at + 5] = [*words.ravel().tolist(), quality]
        return None


class _Doorman(ServerRequestHandler):
    server: Server

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        allowed, peer = self.server.table.allow, transport.get_extra_info("peername")
        if allowed and not (peer and any(ipaddress.ip_address(peer[0]) in net for net in allowed)):
            self.server.engine.refuse("client", f"Modbus from {peer and peer[0]}")
            self.close()
