"""Against mbpoll, which is built on libmodbus, and a device written from the specification."""

import re
import socketserver
import struct
import subprocess
import threading

import pytest


def mbpoll(plant, port, *arguments, written=()):
    command = [
        plant.program("mbpoll"),
        "-1",
        "-0",
        "-B",
        "-p",
        port,
        *arguments,
        "127.0.0.1",
        *written,
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    return None if done.returncode else list(map(float, re.findall(r"\]:\s+(\S+)", done.stdout)))


def test_values_and_qualities_are_served_and_cannot_be_written(plant, broker):
    port, table = plant.free_port(), plant.troubled(30)
    tables = f"{broker.table}[modbus.serve]\nport = {port}\n[service]\nstale_after = 600"
    stop = plant.serve(tables)
    assert mbpoll(plant, port, "-r", 14) == [0]
    broker.send(plant.messages(table))
    liar, sound = broker.rows(240)[-8:-6]
    for kind, address, row, quality in ((3, 10, liar, 2), (4, 16, sound, 1)):
        pair = mbpoll(plant, port, "-t", f"{kind}:float", "-r", address, "-c", 2)
        assert pair == pytest.approx([row["value"], row["std"]], rel=1e-5)
        assert mbpoll(plant, port, "-t", kind, "-r", address + 4) == [quality]
    assert mbpoll(plant, port, "-r", 14, written=[1]) is None
    beat, *flags = mbpoll(plant, port, "-r", 0, "-c", 3)
    assert flags == [1, 1]
    plant.until(lambda: mbpoll(plant, port, "-r", 0)[0] > beat)

    stop()  # V1 keeps its address when U1 is removed
    plant.head = "".join(line for line in plant.head.splitlines(True) if "'U1'" not in line)
    plant.serve(tables)
    broker.send(plant.messages(plant.record(1, 33.0)))
    value = broker.rows(247)[240]["value"]
    assert mbpoll(plant, port, "-t", "4:float", "-r", 16) == pytest.approx([value], rel=1e-5)
    assert mbpoll(plant, port, "-r", 14) == [0]


@pytest.mark.parametrize(("allowed", "answer"), [("127.0.0.0/8", [0]), ("127.0.0.2", None)])
def test_only_allowed_clients_are_answered(plant, broker, allowed, answer):
    port = plant.free_port()
    plant.serve(f"{broker.table}[modbus.serve]\nport = {port}\nallow = ['{allowed}']")
    assert mbpoll(plant, port, "-r", 1) == answer
    assert plant.health()["refused"]["client"] == (answer is None)


class Device(socketserver.StreamRequestHandler):
    """Holding registers 0 to 3, input registers 100 to 101, and coil 5."""

    def handle(self):
        while len(request := self.rfile.read(12)) == 12 and not self.server.is_down:
            number, _, _, unit, function, address, count = struct.unpack(">HHHBBHH", request)
            self.server.functions.add(function)
            data = {
                (3, 0, 4): struct.pack(">fhH", 51.25, -1234, 40_000),
                (4, 100, 2): struct.pack(">i", -70_000),
                (1, 5, 1): b"\x01",
            }.get((function, address, count))
            body = bytes([function, len(data)]) + data if data else bytes([function | 0x80, 2])
            self.wfile.write(struct.pack(">HHHB", number, 0, len(body) + 1, unit) + body)


def test_registers_are_polled_and_a_device_may_fail(plant):
    device = plant.stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Device))
    device.is_down, device.functions, device.daemon_threads = False, set(), True
    threading.Thread(target=device.serve_forever, args=[0.01]).start()
    plant.stack.callback(device.shutdown)
    plant.serve(f"""
        [service]
        stale_after = 0.5
        [[modbus.poll]]
        url = "127.0.0.1:{device.server_address[1]}"
        [modbus.poll.registers]
        U1 = 0
        V1 = {{ address = 2, type = "int16", scale = 0.01 }}
        U2 = {{ address = 3, type = "uint16", scale = 0.001, offset = 5 }}
        V2 = {{ address = 100, type = "int32", table = "input", scale = 1e-4 }}
        U3 = {{ address = 5, table = "coil" }}
        V3 = 50
    """)
    for is_down, state in ((False, "live"), (True, "stale"), (False, "live")):
        device.is_down = is_down
        plant.until(lambda state=state: plant.health()["state"] == state)
    rows = plant.web.get("/api/trusted").json()["rows"]
    assert [row["reading"] for row in rows] == pytest.approx(
        [51.25, -12.34, 45, -7, 1, None, None, None]
    )
    assert "address 50" in plant.health()["problems"][0]
    assert device.functions == {1, 3, 4}  # it only reads
