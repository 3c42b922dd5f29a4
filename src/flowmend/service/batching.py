"""paho's client, made to send and to hear of many messages at a time.

Its own `publish` and its handling of each acknowledgement cost more than the guard's work on a
reading. Going round them takes its private parts, so that is done only with a version whose parts
are known. Nothing is sent again from here: after a lost connection that is done from the store.
"""

import struct
from collections.abc import Iterable
from io import BytesIO
from typing import Any

from paho import mqtt
from paho.mqtt.client import Client
from paho.mqtt.enums import MessageType, MQTTErrorCode

_QOS_1 = MessageType.PUBLISH | 2
_KNOWN = ("2.2.0",)  # versions of paho
_PIECE = 8192  # bytes read at a time


class PlainClient(Client):
    """By paho's public interface alone."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.flying: set[int] = set()  # the ids of messages that are not yet acknowledged
        self.max_inflight_messages = 0  # the publisher keeps its own window
        self.on_publish = lambda client, data, mid, *_: self.flying.discard(mid)

    def publish_all(
        self, messages: Iterable[tuple[bytes, bytes]], retain: bool = False
    ) -> list[int]:
        """Queue topics with their payloads at QoS 1, and give their ids."""
        ids = [self.publish(topic.decode(), payload, 1, retain).mid for topic, payload in messages]
        self.flying.update(ids)
        return ids

    def read_all(self) -> None:
        self.loop_read()


class BatchClient(PlainClient):
    """For MQTT 3.1.1."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._received, self._size = BytesIO(), 0

    def publish_all(
        self, messages: Iterable[tuple[bytes, bytes]], retain: bool = False
    ) -> list[int]:
        packets, ids = bytearray(), []
        for topic, payload in messages:
            ids.append(self._mid_generate())
            packets.append(_QOS_1 | retain)
            self._pack_remaining_length(packets, len(topic) + len(payload) + 4)
            packets += struct.pack("!H", len(topic)) + topic + struct.pack("!H", ids[-1]) + payload
        self.flying.update(ids)
        self._packet_queue(MessageType.PUBLISH, packets, 0, 1)
        return ids

    def read_all(self) -> None:
        while not self.loop_read() and self._received.tell() < self._size:
            pass

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._received.tell() == self._size:
            piece = super()._sock_recv(_PIECE)
            self._received, self._size = BytesIO(piece), len(piece)
        return self._received.read(bufsize)

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        self.flying.discard(int.from_bytes(self._in_packet["packet"][:2]))
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def publishing_client() -> type[PlainClient]:
    return BatchClient if mqtt.__version__ in _KNOWN else PlainClient
