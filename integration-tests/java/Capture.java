import io.apicurio.registry.utils.converter.AvroConverter;
import io.debezium.data.*;
import io.debezium.data.geometry.Point;
import io.debezium.data.vector.DoubleVector;
import io.debezium.time.*;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.Converter;

/**
 * Writes a row that has Connect's and Debezium's types, through real converters. PREFIX + NAME gets the
 * row's insert, delete and tombstone, and PREFIX + NAME-rows the bare row. Arguments: BROKERS REGISTRY PREFIX
 */
public class Capture {
    static final SchemaBuilder COLUMNS = SchemaBuilder.struct().name("shop.public.items.Value").optional();
    static final Map<String, Object> VALUES = new LinkedHashMap<>();

    static void column(String name, SchemaBuilder schema, Object value) {
        column(name, schema.optional().build(), value);
    }

    static void column(String name, Schema schema, Object value) {
        COLUMNS.field(name, schema);
        VALUES.put(name, value);
    }

    static void decimal(String name, int precision, int scale, String digits) {
        var schema = Decimal.builder(scale).parameter("connect.decimal.precision", "" + precision);
        column(name, schema, new BigDecimal(digits).setScale(scale));
    }

    static Struct row() {
        var zoned = OffsetDateTime.parse("2024-03-09T15:00:00.123456789+01:00");
        var local = zoned.toLocalDateTime();
        var day = LocalDate.of(1969, 12, 31);
        var time = local.toLocalTime();

        column("int8", SchemaBuilder.int8(), (byte) -8);
        column("int16", SchemaBuilder.int16().defaultValue((short) 1), (short) 16);
        column("int32", SchemaBuilder.int32(), 32);
        column("int64", SchemaBuilder.int64(), Long.MAX_VALUE);
        column("float32", SchemaBuilder.float32(), 1.5f);
        column("float64", SchemaBuilder.float64(), 0.1);
        column("boolean", SchemaBuilder.bool(), true);
        column("string", SchemaBuilder.string(), "\u010daj");
        column("bytes", SchemaBuilder.bytes(), "raw".getBytes());
        column("absent", Decimal.builder(2), null);
        column("array", SchemaBuilder.array(Decimal.schema(1)), List.of(new BigDecimal("0.5")));
        column("map", SchemaBuilder.map(Schema.STRING_SCHEMA, Date.schema()), Map.of("a", 1));
        column("pairs", SchemaBuilder.map(Schema.INT32_SCHEMA, Date.schema()), Map.of(7, 1));

        decimal("money", 10, 2, "-1234.50");
        decimal("tiny", 30, 28, "0.0000001234567890123456789012");
        decimal("hundreds", 5, -2, "1200");
        decimal("roomy", 65, 30, "12345678901.5");
        decimal("long", 65, 30, "-12345678901234567890123456789012345.123456789012345678901234567891");
        var variable = VariableScaleDecimal.optionalSchema();
        column("variable", variable, VariableScaleDecimal.fromLogical(variable, new BigDecimal("3.140")));

        column("connect_date", org.apache.kafka.connect.data.Date.builder(), new java.util.Date(-86_400_000));
        column("connect_time", org.apache.kafka.connect.data.Time.builder(), new java.util.Date(1000));
        column("connect_timestamp", org.apache.kafka.connect.data.Timestamp.builder(), java.util.Date.from(zoned.toInstant()));

        column("date", Date.builder(), Date.toEpochDay(day, null));
        column("iso_date", IsoDate.builder(), IsoDate.toIsoString(day, null));
        column("timestamp", Timestamp.builder(), Timestamp.toEpochMillis(local, null));
        column("micro_timestamp", MicroTimestamp.builder(), MicroTimestamp.toEpochMicros(local, null));
        column("nano_timestamp", NanoTimestamp.builder(), NanoTimestamp.toEpochNanos(local, null));
        column("iso_timestamp", IsoTimestamp.builder(), IsoTimestamp.toIsoString(local, null));
        column("zoned_timestamp", ZonedTimestamp.builder(), ZonedTimestamp.toIsoString(zoned, null));
        column("infinity", ZonedTimestamp.builder(), "infinity");
        column("time", Time.builder(), Time.toMilliOfDay(time, false));
        column("micro_time", MicroTime.builder(), MicroTime.toMicroOfDay(time, false));
        column("nano_time", NanoTime.builder(), NanoTime.toNanoOfDay(time, false));
        column("iso_time", IsoTime.builder(), IsoTime.toIsoString(time, false));
        column("zoned_time", ZonedTime.builder(), ZonedTime.toIsoString(zoned.toOffsetTime(), null));
        column("year", Year.builder(), 2024);
        column("interval", Interval.builder(), Interval.toIsoString(1, 2, 3, 4, 5, BigDecimal.TEN));
        column("micro_duration", MicroDuration.builder(), 5L);
        column("nano_duration", NanoDuration.builder(), 6L);
        column("structured_date", StructuredDate.schema(), StructuredDate.from(day));
        column("structured_timestamp", StructuredTimestamp.schema(), StructuredTimestamp.from(local));
        column("structured_zoned", StructuredZonedTimestamp.schema(), StructuredZonedTimestamp.from(zoned));
        column("structured_time", StructuredTime.schema(), StructuredTime.from(time));

        column("bits", Bits.builder(8), new byte[] {(byte) 0x81});
        column("enum", io.debezium.data.Enum.builder("a,b"), "a");
        column("enum_set", EnumSet.builder("a,b"), "a,b");
        column("json", Json.builder(), "[1]");
        column("uuid", Uuid.builder(), "0b5f8c1e-7d0a-4c57-9a43-2f6e1d9b8a70");
        column("xml", Xml.builder(), "<a/>");
        column("vector", DoubleVector.builder(), List.of(0.25));
        var point = Point.builder().build();
        column("point", point, Point.createValue(point, 1.5, 2.5));

        var row = new Struct(COLUMNS.build());
        VALUES.forEach(row::put);
        return row;
    }

    static Converter converter(String name, String registry, boolean isKey) {
        Converter converter = name.equals("avro") ? new AvroConverter<>() : new JsonConverter();
        converter.configure(
                Map.of(
                        "decimal.format", name.equals("numeric") ? "NUMERIC" : "BASE64",
                        "apicurio.registry.url", registry,
                        "apicurio.registry.auto-register", "true",
                        "apicurio.registry.as-confluent", "true",
                        "apicurio.registry.use-id", "contentId",
                        "apicurio.registry.headers.enabled", "false"),
                isKey);
        return converter;
    }

    public static void main(String[] args) throws Exception {
        var row = row();
        var keySchema = SchemaBuilder.struct().name("shop.public.items.Key").field("day", Date.schema()).build();
        var key = new Struct(keySchema).put("day", 2);
        var source = new Struct(SchemaBuilder.struct().name("shop.Source").field("db", Schema.STRING_SCHEMA).build());
        source.put("db", "shop");
        var envelope = Envelope.defineSchema()
                .withName("shop.public.items.Envelope")
                .withRecord(row.schema())
                .withSource(source.schema())
                .build();
        Struct[] events = {envelope.create(row, source, Instant.now()), envelope.delete(row, source, Instant.now()), null};

        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(Map.of("bootstrap.servers", args[0]), bytes, bytes)) {
            for (var name : List.of("json", "numeric", "avro")) {
                Converter keys = converter(name, args[1], true), values = converter(name, args[1], false);
                var topics = Map.of(args[2] + name, events, args[2] + name + "-rows", new Struct[] {row});
                for (var topic : topics.keySet()) {
                    for (var value : topics.get(topic)) {
                        var written = values.fromConnectData(topic, value == null ? null : value.schema(), value);
                        producer.send(new ProducerRecord<>(topic, keys.fromConnectData(topic, keySchema, key), written)).get();
                    }
                }
            }
        }
        // Apicurio's client leaves threads running.
        System.exit(0);
    }
}
