"""Writes and reads orders with Confluent's own serializers: confluent.py write|unseen|read BROKERS REGISTRY PREFIX"""

import datetime
import importlib
import json
import sys
import time
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import MessageToDict, ParseDict
from grpc_tools import protoc

HERE = Path(__file__).parent
action, brokers, url, prefix = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
producer = Producer({"bootstrap.servers": brokers, "partitioner": "murmur2_random"})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}

protoc.main(["protoc", f"-I{HERE}", f"-I{files('grpc_tools') / '_proto'}", "--python_out=.", "money.proto", "order.proto"])
sys.path.append(".")
Order = importlib.import_module("order_pb2").Outer.Order

NEW_AVRO = json.loads((HERE / "order.avsc").read_text())
AT = datetime.datetime(2024, 3, 9, 14, 0, 0, 123456, tzinfo=datetime.UTC)
AVRO_ORDER = {
    "id": 2**62 + 1,
    "item": "čaj ☕",
    "amount": Decimal("12345678901234567890.10"),
    "at": AT,
    "day": AT.date(),
    "note": 7,
    "tags": {"a": [1, -2]},
    "state": "PAID",
}


def send(topic, serializer, value, key=b"k"):
    context = SerializationContext(prefix + topic, MessageField.VALUE)
    producer.produce(prefix + topic, serializer(value, context), key)
    assert producer.flush(60) == 0


def avro(schema, **more):
    return AvroSerializer(registry, Schema(json.dumps(schema), "AVRO", **more), conf=BY_TOPIC)


def record(name, *fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": kind} for name, kind in fields]}


def write():
    renamed = [{"name": "article", "type": "string"} if it["name"] == "item" else it for it in NEW_AVRO["fields"]]
    old = {**NEW_AVRO, "fields": [it for it in renamed if it["name"] not in ("note", "state")]}
    send("avro", avro(old), {**AVRO_ORDER, "id": 1, "article": "old"})
    send("avro", avro(NEW_AVRO), AVRO_ORDER)
    send("avro", lambda *_: b"\0\0\x7f\0\0garbage", None)

    order = {
        "id": str(2**64 - 1),
        "item": "tea",
        "price": {"currency": "EUR", "cents": -250},
        "sizes": [1, -1, 300],
        "weights": {"net": 0.5},
        "state": "PAID",
        "at": "2024-03-09T14:00:00.123456789Z",
        "phone": 0,
    }
    send("protobuf", ProtobufSerializer(Order, registry, BY_TOPIC), ParseDict(order, Order()))

    schema = {"title": "Order", "type": "object", "properties": {"id": {"type": "integer"}, "item": {"type": "string"}}}
    send("json", JSONSerializer(json.dumps(schema), registry, conf=BY_TOPIC), {"id": 3, "item": "jam"})

    # One key under two schema ids, whose value's schema refers to another.
    registry.register_schema(prefix + "shop", Schema(json.dumps(record("Shop", ("town", "string"))), "AVRO"))
    visit = avro(record("Visit", ("shop", "Shop")), references=[SchemaReference("Shop", prefix + "shop", 1)])
    for name in ("int", "long"):
        key = avro(record("Id", ("id", name)))({"id": 42}, SerializationContext(prefix + "visits", MessageField.KEY))
        send("visits", visit, {"shop": {"town": "Oslo"}}, key)


def unseen():
    """Prints a record whose schema no reader has met, for the test to send later."""
    schema = {**NEW_AVRO, "fields": [*NEW_AVRO["fields"], {"name": "more", "type": "null", "default": None}]}
    print(json.dumps(list(avro(schema)({**AVRO_ORDER, "id": 4}, SerializationContext(prefix + "avro", MessageField.VALUE)))))


def read():
    # Given a registry, it asks for schemas in a binary form that only Confluent's own server makes.
    protobuf = ProtobufDeserializer(Order, BY_TOPIC)
    for topic, count, deserialize in [
        ("avro-out", 2, AvroDeserializer(registry, conf=BY_TOPIC)),
        ("protobuf-out", 1, lambda *arguments: MessageToDict(protobuf(*arguments))),
        ("json-out", 1, JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC)),
    ]:
        consumer = Consumer({"bootstrap.servers": brokers, "group.id": prefix + "python", "enable.auto.commit": False})
        consumer.assign([TopicPartition(prefix + topic, 0, 0)])
        deadline = time.monotonic() + 60
        while count and time.monotonic() < deadline:
            if message := consumer.poll(1):
                value = deserialize(message.value(), SerializationContext(prefix + topic, MessageField.VALUE))
                print(json.dumps(value, default=str))
                count -= 1
        consumer.close()


{"write": write, "unseen": unseen, "read": read}[action]()
