"""Writing a recording, in chunks so short that a cut loses next to nothing."""

import os
from typing import Any, BinaryIO

import msgspec
from mcap.writer import IndexType, Writer

from proxirig.bus.topics import topic_named
from proxirig.rig.config import Rig

FORMAT = 1
METADATA = "proxirig"
CHUNK_BYTES = 2**18  # compressing more at once would keep other processes waiting


class RecordingWriter:
    def __init__(self, file: BinaryIO, rig: Rig, encoding: str = "msgpack") -> None:
        self._file, self._encoding = file, encoding
        self._channels: dict[str, int] = {}
        # An index of every message would grow in memory for as long as the recording runs.
        self._mcap = Writer(file, CHUNK_BYTES, index_types=IndexType.CHUNK | IndexType.METADATA)
        self._mcap.start(library="proxirig")
        about = {"format": str(FORMAT), "rig": msgspec.json.encode(rig).decode()}
        self._mcap.add_metadata(METADATA, about)

    @property
    def size(self) -> int:
        return self._file.tell()

    def add(self, topic: str, payload: bytes, time_ns: int) -> None:
        if topic not in self._channels:
            schema = topic_named(topic).schema
            described = msgspec.json.encode(_inlined(msgspec.json.schema(schema)))
            number = self._mcap.register_schema(schema.__name__, "jsonschema", described)
            self._channels[topic] = self._mcap.register_channel(topic, self._encoding, number)
        self._mcap.add_message(self._channels[topic], time_ns, payload, time_ns)

    def flush(self) -> None:
        """All that has been added now survives the death of this process."""
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def sync(self) -> None:
        """And all that has been flushed survives a power cut."""
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        self._mcap.finish()  # type: ignore[no-untyped-call]
        self._file.flush()


def _inlined(schema: dict[str, Any]) -> Any:
    """Foxglove follows no `$ref`, and wants one `type` for each field and each array's items."""
    parts = schema.pop("$defs", {})

    def plain(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(parts[node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return plain(next(one for one in node["anyOf"] if one.get("type") != "null"))
        if "enum" in node:
            return {"type": "string" if isinstance(node["enum"][0], str) else "integer"} | node
        if "prefixItems" in node:
            return {"type": "array", "items": plain(node["prefixItems"][0])}
        if "properties" in node:
            return node | {"properties": {k: plain(one) for k, one in node["properties"].items()}}
        return {key: plain(value) for key, value in node.items() if key != "default"}

    return plain(schema)
