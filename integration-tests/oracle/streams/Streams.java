package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.*;

/** Sources, sinks and the steps without state. */
final class Streams {
    static void filter(Twin t) {
        out(t.stream("clicks").filter((key, value) -> above(value, 3)));
    }

    static void filterNot(Twin t) {
        out(t.stream("clicks").filterNot((key, value) -> above(value, 3)));
    }

    static void mapValues(Twin t) {
        out(t.stream("clicks").mapValues(
            (key, value) -> object("id", id(value), "twice", plus(n(value), n(value)), "from", object("key", key))));
    }

    static void mapValuesToNull(Twin t) {
        out(t.stream("clicks").mapValues(Json::ref));
    }

    static void selectKey(Twin t) {
        out(t.stream("clicks").selectKey((key, value) -> ref(value)));
    }

    static void map(Twin t) {
        out(t.stream("clicks").map((key, value) -> KeyValue.pair(ref(value), object("was", key, "id", id(value)))));
    }

    static void flatMapValues(Twin t) {
        out(t.stream("clicks").flatMapValues(Json::tags));
    }

    static void flatMap(Twin t) {
        out(t.stream("clicks").flatMap((key, value) ->
            tags(value).stream().map(tag -> KeyValue.pair((String) tag, object("was", key, "id", id(value))))
                .toList()));
    }

    static void peekAndPrint(Twin t) {
        KStream<String, Object> peeked = t.stream("clicks").peek((key, value) -> id(value));
        peeked.print(Printed.toFile("/dev/null"));
        out(peeked);
    }

    static void branch(Twin t) {
        t.stream("clicks").split()
            .branch((key, value) -> above(value, 6), Branched.withConsumer(stream -> stream.to("high")))
            .branch((key, value) -> above(value, 2), Branched.withConsumer(stream -> stream.to("middle")))
            .defaultBranch(Branched.withConsumer(stream -> stream.to("rest")));
    }

    static void branchWithoutDefault(Twin t) {
        t.stream("clicks").split()
            .branch((key, value) -> above(value, 6), Branched.withConsumer(stream -> stream.to("high")))
            .branch((key, value) -> value != null && n(value) % 2 == 0,
                Branched.withConsumer(stream -> stream.to("even")))
            .noDefaultBranch();
    }

    static void merge(Twin t) {
        out(t.stream("clicks").merge(t.stream("views")));
    }

    static void repartition(Twin t) {
        out(t.rules().repartitionKeepsNullKeys(t.stream("clicks").selectKey((key, value) -> ref(value))));
    }

    static void through(Twin t) {
        t.stream("clicks").selectKey((key, value) -> ref(value)).to("by-ref");
        out(t.stream("by-ref").mapValues(Json::id));
    }

    static void computedTopic(Twin t) {
        t.stream("clicks").to((key, value, context) -> "out-" + (value == null ? "none" : n(value) % 3));
    }

    static void topicList(Twin t) {
        out(t.builder().<String, Object>stream(List.of("clicks", "views")).processValues(() -> new Describe() {
            @Override
            Object describe(FixedKeyRecord<String, Object> record, RecordMetadata place) {
                return object("id", id(record.value()), "topic", place.topic());
            }
        }));
    }

    static void topicPattern(Twin t) {
        out(t.builder().<String, Object>stream(Pattern.compile("clicks-.*")).mapValues(Json::id));
    }

    static void timestampExtractor(Twin t) {
        Consumed<String, Object> timed = Consumed.with(TEXT, JSON).withTimestampExtractor(
            (record, partitionTime) -> record.value() == null
                ? Math.max(partitionTime, 0)
                : (Long) field(record.value(), "at"));
        out(t.builder().stream("clicks", timed).mapValues(Json::id));
    }

    static void recordMetadata(Twin t) {
        out(t.stream("clicks").processValues(() -> new Describe() {
            @Override
            Object describe(FixedKeyRecord<String, Object> record, RecordMetadata place) {
                Header trace = record.headers().lastHeader("trace");
                byte[] bytes = trace == null ? null : trace.value();
                return object(
                    "trace", bytes == null ? null : new String(bytes, StandardCharsets.UTF_8),
                    "timestamp", record.timestamp(),
                    "topic", place.topic(),
                    "partition", place.partition(),
                    "offset", place.offset());
            }
        }));
    }

    static void numberFormats(Twin t) {
        t.builder().stream("numbers", Consumed.with(Serdes.Long(), Serdes.Integer()))
            .map((key, value) -> KeyValue.pair(value, key == null ? null : key / 4.0))
            .to("out", Produced.with(Serdes.Integer(), Serdes.Double()));
    }

    static void textFormats(Twin t) {
        t.builder().stream("texts", Consumed.with(Serdes.ByteArray(), TEXT))
            .map((key, value) -> KeyValue.pair(upper(value), key))
            .to("out", Produced.with(TEXT, Serdes.ByteArray()));
    }

    /** Only a processor sees where a record was read. */
    private abstract static class Describe extends ContextualFixedKeyProcessor<String, Object, Object> {
        abstract Object describe(FixedKeyRecord<String, Object> record, RecordMetadata place);

        @Override
        public void process(FixedKeyRecord<String, Object> record) {
            context().forward(record.withValue(describe(record, context().recordMetadata().orElseThrow())));
        }
    }
}
