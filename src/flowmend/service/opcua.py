"""Subscribe to readings on an OPC UA server, and serve the results with their status codes."""

import asyncio
import hmac
import logging
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from asyncua import Client, ua
from asyncua import Server as Stack
from asyncua.crypto import cert_gen, security_policies
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from flowmend.files import replacing
from flowmend.readings.historian.cells import value_of
from flowmend.service.engine import Engine
from flowmend.service.settings import Address, OpcuaClient, OpcuaServer, Settings
from flowmend.service.store import Step

NAMESPACE = "urn:flowmend:trusted"
_APPLICATION = "urn:flowmend"
_CODES = {
    "m": ua.StatusCodes.Good,
    "s": ua.StatusCodes.UncertainSubstituteValue,
    "u": ua.StatusCodes.BadSensorFailure,
    "stale": ua.StatusCodes.BadNoCommunication,
    "waiting": ua.StatusCodes.BadWaitingForInitialData,
}
_OPENING = 1.0  # seconds for which the nodes' first values are awaited
logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it would repeat itself at each attempt


def _identity(settings: Settings) -> tuple[Path, Path]:
    """This guard's own certificate and key, which are made once, beside the store."""
    certificate, key = (settings.store.with_suffix(s) for s in (".opcua.der", ".opcua.pem"))
    if not (certificate.exists() and key.exists()):
        secret, host = cert_gen.generate_private_key(), socket.gethostname()
        names = [x509.UniformResourceIdentifier(_APPLICATION), x509.DNSName(host)]
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        made = cert_gen.generate_self_signed_app_certificate(
            secret, "flowmend", {}, names, uses, 7300
        )
        with replacing(key) as draft:
            draft.touch(mode=0o600)
            draft.write_bytes(cert_gen.dump_private_key_as_pem(secret))
        with replacing(certificate) as draft:
            draft.write_bytes(made.public_bytes(Encoding.DER))
    return certificate, key


class Subscriber:
    """A node's value stands until it changes, and its source's timestamp is its time."""

    name = "OPC UA in"

    def __init__(self, settings: Settings, table: OpcuaClient, engine: Engine) -> None:
        self._table, self._engine = table, engine
        self._password = settings.password("opcua.subscribe", table)
        key = "opcua.subscribe.server_certificate_file"
        self._trusted = settings.file(key, table.server_certificate_file)
        self._identity = self._trusted and _identity(settings)
        self._names: dict[ua.NodeId, str] = {}
        for name, node in table.nodes.items():
            try:
                self._names[ua.NodeId.from_string(node)] = name
            except ua.UaError:
                problem = f'{node!r} is not the id of a node. Write it as "ns=2;s=Tank1.Level".'
                raise settings.error(f"opcua.subscribe.nodes.{name}", problem) from None
        if len(self._names) < len(table.nodes):
            raise settings.error("opcua.subscribe.nodes", "gives two tags one node. Keep one.")
        self._changes: list[tuple[datetime, str, float | None]] = []
        self._news, self._ended = asyncio.Event(), ""
        engine.links[self.name] = "not connected yet"

    def datachange_notification(self, node: Any, value: Any, data: Any) -> None:
        seen = data.monitored_item.Value
        moment = seen.SourceTimestamp or seen.ServerTimestamp or datetime.now(UTC)
        reading = value_of(value) if seen.StatusCode is None or seen.StatusCode.is_good() else None
        self._changes.append((moment, self._names[node.nodeid], reading))
        self._news.set()

    def status_change_notification(self, status: Any) -> None:
        self._ended = str(status.Status.name)

    async def run(self) -> None:
        while True:
            client = Client(str(self._table.url))
            client.application_uri, client.session_timeout = _APPLICATION, 30_000
            try:
                await self._follow(client)
            except Exception as error:  # the stack has no one base for what a peer can cause
                self._engine.report(self.name, f"{self._table.url}: {str(error) or 'no answer'}")
            finally:
                self._engine.intake.frames.lose(self._table.nodes)
                with suppress(Exception):
                    await asyncio.wait_for(client.disconnect(), 1)
            await asyncio.sleep(1)

    async def _follow(self, client: Client) -> None:
        if self._table.username:
            client.set_user(self._table.username)
            client.set_password(self._password or "")
        if self._identity:
            policy = security_policies.SecurityPolicyBasic256Sha256
            await client.set_security(policy, *self._identity, server_certificate=self._trusted)
        await client.connect()
        self._changes.clear()
        self._ended = ""
        period = min(1000 * self._engine.intake.interval, 1000)
        subscription = await client.create_subscription(min(period, 100), self)
        nodes = [client.get_node(node) for node in self._names]
        made: Any = await subscription.subscribe_data_change(
            nodes, queuesize=100, sampling_interval=ua.Double(period / 2)
        )
        results = zip(self._names.values(), made, strict=True)
        bad = [f"{name}: {code.name}" for name, code in results if isinstance(code, ua.StatusCode)]
        self._engine.report(self.name, ", ".join(bad) or None)
        await self._open(len(nodes) - len(bad))
        while not self._ended:
            changes, self._changes = sorted(self._changes, key=lambda change: change[0]), []
            for moment, name, reading in changes:
                self._engine.offer_at(moment, {name: reading}, "change")
            self._engine.commit()
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 1)
            await client.check_connection()
        raise ConnectionError(self._ended)

    async def _open(self, count: int) -> None:
        """The first values may have stood for days. Together they are one sample."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_OPENING):
                while len({name for _, name, _ in self._changes}) < count:
                    await asyncio.sleep(0.01)
        first = {change[1]: change for change in reversed(self._changes)}
        self._changes = [change for change in self._changes if change is not first[change[1]]]
        if first:
            values = {name: reading for _, name, reading in first.values()}
            self._engine.offer_at(max(moment for moment, *_ in first.values()), values, "change")


class Server:
    """Read-only. With a password, it takes only encrypted connections."""

    def __init__(self, settings: Settings, table: OpcuaServer, engine: Engine) -> None:
        self._settings, self._table, self._engine = settings, table, engine
        self._password = settings.password("opcua.serve", table)
        self._stack = Stack(user_manager=self)  # type: ignore[arg-type]
        self._nodes: list[ua.NodeId] = []  # each tag's value and its deviation
        self._news = asyncio.Event()
        engine.listeners.append(self._news.set)

    def get_user(self, server: Any, username: Any = None, password: Any = None, **_: Any) -> Any:
        given, wanted = f"{username}\0{password}", f"{self._table.username}\0{self._password}"
        if self._password and not hmac.compare_digest(given.encode(), wanted.encode()):
            self._engine.refuse("client", "OPC UA with a wrong password")
            return None
        return User(role=UserRole.User)

    async def start(self) -> None:
        stack, table, kinds = self._stack, self._table, ua.SecurityPolicyType
        await stack.init()
        await stack.set_application_uri(_APPLICATION)
        stack.set_server_name("flowmend")
        stack.set_endpoint(str(Address("opc.tcp", table.host, table.port)))
        stack.set_security_policy([kinds.NoSecurity])
        stack.set_identity_tokens([ua.AnonymousIdentityToken])
        if self._password:
            certificate, key = _identity(self._settings)
            await stack.load_certificate(certificate)
            await stack.load_private_key(key)
            stack.set_security_policy(
                [kinds.Basic256Sha256_SignAndEncrypt, kinds.Aes256Sha256RsaPss_SignAndEncrypt]
            )
            stack.set_identity_tokens([ua.UserNameIdentityToken])
        space = await stack.register_namespace(NAMESPACE)

        def named(node: str, name: str) -> tuple[Any, Any]:
            return ua.NodeId(ua.String(node), ua.Int16(space)), ua.QualifiedName(name, space)

        root = await stack.nodes.objects.add_object(*named("flowmend", "flowmend"))
        folder = await root.add_folder(*named("trusted", "trusted"))
        self._heartbeat = await root.add_variable(*named("heartbeat", "heartbeat"), 0)
        self._state = await root.add_variable(*named("state", "state"), "waiting")
        for tag in self._engine.tags:
            value = await folder.add_variable(*named(f"trusted.{tag}", tag), 0.0)
            std = await value.add_property(*named(f"std.{tag}", "std"), 0.0)
            self._nodes += [value.nodeid, std.nodeid]
        await self._show(None, self._engine.state)
        try:
            await stack.start()
        except OSError:
            raise self._settings.taken("opcua.serve", table.host, table.port) from None

    async def run(self) -> None:
        engine, shown = self._engine, None
        try:
            while True:
                step = engine.recent[-1] if engine.recent else None
                if shown != (shown := (engine.number, engine.state)):
                    await self._show(step, shown[1])
                await self._heartbeat.write_value(engine.beats)
                await self._state.write_value(shown[1])
                await asyncio.sleep(0.02)  # a faster stream is shown by its latest values
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), 0.2)
                self._news.clear()
        finally:
            await self._stack.stop()

    async def _show(self, step: Step | None, state: str) -> None:
        now: Any = datetime.now(UTC)
        source: Any = (
            datetime.fromtimestamp(step.time, UTC) if step and 1e8 < step.time < 1e10 else now
        )
        for index, node in enumerate(self._nodes):
            value, code = 0.0, state if state != "live" else "stale"
            if step and state == "live":
                value = (step.stds if index % 2 else step.values)[index // 2]
                code = step.qualities[index // 2]
            data = ua.DataValue(
                ua.Variant(value, ua.VariantType.Double),
                ua.StatusCode(ua.UInt32(_CODES[code])),
                SourceTimestamp=source,
                ServerTimestamp=now,
            )
            await self._stack.write_attribute_value(node, data)
