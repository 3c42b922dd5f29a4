"""The tables of guard.toml that the service reads, and the checks that keep its defaults safe."""

import ipaddress
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, PlainValidator, model_validator

from flowmend.case.validation import Table, one_of, quantity, suggest, validated
from flowmend.errors import InputError
from flowmend.plants.config import Config

LOOPBACK = "127.0.0.1"
FORMATS = {"int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "float32": "f", "float64": "d"}

Duration = Annotated[float, quantity("time", positive=True)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


def _url(ports: dict[str, int]) -> PlainValidator:
    """Annotates an address, given each scheme's usual port. No message repeats the address."""
    usual = next(iter(ports))

    def check(given: Any) -> Address:
        text = str(given).strip()
        if "@" in text:
            raise InputError(
                "holds a name or a password. Give username, and password_env or password_file."
            )
        try:
            parts = urlsplit(text if "://" in text else f"{usual}://{text}")
            if parts.scheme in ports and parts.hostname and parts.hostname.encode("idna"):
                port = parts.port or ports[parts.scheme]
                return Address(parts.scheme, parts.hostname, port, parts.path)
        except ValueError:
            pass
        forms = " or ".join(f'"{scheme}://{LOOPBACK}:{port}"' for scheme, port in ports.items())
        raise InputError(f"is not an address that can be used here. Write it as {forms}.")

    return PlainValidator(check)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Login(Table):
    username: str | None = None
    password_env: str | None = None
    password_file: str | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.password_env) + bool(self.password_file) > bool(self.username):
            raise InputError("a password needs a username, and one of password_env, password_file.")
        return self


class Listener(Login):
    """A server that asks for a password, which it must if others can reach it."""

    host: str = LOOPBACK

    @model_validator(mode="after")
    def _locked(self) -> Self:
        wanted = self.username or not is_loopback(self.host)
        if wanted and not (self.password_env or self.password_file):
            raise InputError(
                f"listening on {self.host!r} like this needs credentials. Give username, and "
                "password_env or password_file; or remove host and username, for loopback only."
            )
        return self


class Mqtt(Login):
    url: Annotated[Address, _url({"mqtt": 1883, "mqtts": 8883})]
    readings: str | None = None
    topics: dict[str, str] = Field(default_factory=dict)
    publish: str = "flowmend"
    client_id: str | None = None
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None


class Register(Table):
    address: Annotated[int, Field(ge=0, le=65535)]
    type: Annotated[str, one_of(*FORMATS)] = "float32"
    table: Annotated[str, one_of("holding", "input", "coil", "discrete")] = "holding"
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"address": given} if isinstance(given, int) else given


class Device(Table):
    url: Annotated[Address, _url({"modbus": 502})]
    unit: Annotated[int, Field(ge=0, le=255)] = 1
    word_order: Annotated[str, one_of("big", "little")] = "big"
    registers: dict[str, Register]


class ModbusServer(Table):
    host: str = LOOPBACK
    port: Port = 5020
    allow: list[IPvAnyNetwork] = Field(default_factory=list)
    word_order: Annotated[str, one_of("big", "little")] = "big"

    @model_validator(mode="after")
    def _locked(self) -> Self:
        if not (self.allow or is_loopback(self.host)):
            raise InputError(
                f"listening on {self.host!r} needs a list of clients, since Modbus has no "
                'passwords. Add allow = ["192.0.2.7"], or remove host, for loopback only.'
            )
        return self


class Modbus(Table):
    poll: list[Device] = Field(default_factory=list)
    interval: Duration | None = None
    serve: ModbusServer | None = None


class OpcuaClient(Login):
    url: Annotated[Address, _url({"opc.tcp": 4840})]
    nodes: dict[str, str]
    server_certificate_file: str | None = None


class OpcuaServer(Listener):
    port: Port = 4840


class Opcua(Table):
    subscribe: OpcuaClient | None = None
    serve: OpcuaServer | None = None


class Storage(Table):
    path: str = "guard.db"
    keep_days: Annotated[float, Field(gt=0)] = 90
    max_megabytes: Annotated[float, Field(ge=1)] = 2000


class Web(Listener):
    port: Port = 8750
    certificate_file: str | None = None
    key_file: str | None = None


class Service(Table):
    shadow: bool = False
    stand_in_limit: Duration | None = None
    stand_in_limits: dict[str, Duration] = Field(default_factory=dict)
    stale_after: Duration | None = None
    skew: Duration | None = None
    wait: Duration | None = None


class Tables(Table):
    mqtt: Mqtt | None = None
    modbus: Modbus = Field(default_factory=Modbus)
    opcua: Opcua = Field(default_factory=Opcua)
    store: Storage = Field(default_factory=Storage)
    web: Web = Field(default_factory=Web)
    service: Service = Field(default_factory=Service)


@dataclass(frozen=True)
class Settings:
    config: Config
    tables: Tables

    @classmethod
    def of(cls, config: Config, shadow: bool = False) -> "Settings":
        given = {key: getattr(config.table, key, None) for key in Tables.model_fields}
        tables = validated(Tables, {k: v for k, v in given.items() if v}, config.name)
        if shadow:
            service = tables.service.model_copy(update={"shadow": True})
            tables = tables.model_copy(update={"service": service})
        settings = cls(config, tables)
        settings._check_names("service.stand_in_limits", tables.service.stand_in_limits)
        if tables.mqtt:
            settings._check_names("mqtt.topics", tables.mqtt.topics)
        if tables.opcua.subscribe:
            settings._check_names("opcua.subscribe.nodes", tables.opcua.subscribe.nodes)
        for device in tables.modbus.poll:
            settings._check_names("modbus.poll.registers", device.registers)
        return settings

    @property
    def names(self) -> list[str]:
        """What a message may hold: the tags, and then the inputs' columns."""
        return [*self.config.table.sensors, *self.config.table.inputs.values()]

    @property
    def has_source(self) -> bool:
        mqtt, polled = self.tables.mqtt, self.tables.modbus.poll
        return bool(
            (mqtt and (mqtt.readings or mqtt.topics)) or polled or self.tables.opcua.subscribe
        )

    @property
    def store(self) -> Path:
        return self.config.located(self.tables.store.path).resolve()

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.config.name}: {key}: {problem}")

    def taken(self, key: str, host: str, port: int) -> InputError:
        remedy = "Stop what uses that port, or give another port or host."
        return self.error(key, f"cannot listen on port {port} of {host!r}. {remedy}")

    def file(self, key: str, given: str | None) -> str | None:
        if given and not self.config.located(given).is_file():
            raise self.error(key, "names no file. Give a path from the folder of this file.")
        return given and str(self.config.located(given))

    def password(self, key: str, login: Login) -> str | None:
        if path := self.file(f"{key}.password_file", login.password_file):
            try:
                secret = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError):
                secret = ""
            key, remedy = f"{key}.password_file", "Put it in that file, as UTF-8 that can be read."
        elif login.password_env:
            secret = os.environ.get(login.password_env, "")
            key, remedy = f"{key}.password_env", "Set the environment variable that it names."
        else:
            return None
        if not secret:
            raise self.error(key, f"gives no password. {remedy}")
        return secret

    def _check_names(self, key: str, names: Collection[str]) -> None:
        for name in names:
            if name not in self.names:
                raise self.error(
                    key, f"{name!r} is no sensor or input. {suggest(name, self.names)}"
                )
