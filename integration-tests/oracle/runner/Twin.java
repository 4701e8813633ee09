package oracle;

import static oracle.Json.*;

import java.time.Duration;
import java.util.*;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** What a twin is built with: the builder, the deliberate differences, and the functions that many twins share. */
record Twin(StreamsBuilder builder, Differences rules) {
    static final Serde<String> TEXT = Serdes.String();
    static final Serde<Long> LONG = Serdes.Long();

    KStream<String, Object> stream(String topic) {
        return builder.stream(topic, Consumed.with(TEXT, JSON));
    }

    KTable<String, Object> table(String topic) {
        return rules.storeNamesChangeNothing(builder, topic);
    }

    KTable<String, Object> versionedTable(String topic) {
        return builder.table(topic, versioned(topic, 20));
    }

    Materialized<String, Object, KeyValueStore<Bytes, byte[]>> versioned(String name, long history) {
        var supplier = rules.versionedDeletionsHold(Stores.persistentVersionedKeyValueStore(name, ms(history)));
        return Materialized.<String, Object>as(supplier).withKeySerde(TEXT).withValueSerde(JSON);
    }

    GlobalKTable<String, Object> globalTable(String topic) {
        return builder.globalTable(topic, Consumed.with(TEXT, JSON), Materialized.as(topic));
    }

    static <S extends StateStore> Materialized<String, Object, S> store(String name) {
        return Materialized.<String, Object, S>as(name).withKeySerde(TEXT).withValueSerde(JSON);
    }

    static <S extends StateStore> Materialized<String, Long, S> counts(String name) {
        return Materialized.<String, Long, S>as(name).withKeySerde(TEXT).withValueSerde(LONG);
    }

    static <V, S extends StateStore> Materialized<String, V, S> forAnHour(Materialized<String, V, S> store) {
        return store.withRetention(Duration.ofHours(1));
    }

    /** Writes JSON values to the topic {@code out}. Windowed keys keep the serde that the DSL gave them. */
    static <K> void out(KStream<K, ?> stream) {
        stream.<Object>mapValues(value -> value).to("out", Produced.valueSerde(JSON));
    }

    static <K> void out(KTable<K, ?> table) {
        out(table.toStream());
    }

    static Duration ms(long milliseconds) {
        return Duration.ofMillis(milliseconds);
    }

    static JoinWindows within(long before, long after, long grace) {
        return JoinWindows.ofTimeDifferenceAndGrace(ms(before), ms(grace)).after(ms(after));
    }

    static TimeWindows tumbling(long size, long grace) {
        return TimeWindows.ofSizeAndGrace(ms(size), ms(grace));
    }

    static SlidingWindows sliding(long grace) {
        return SlidingWindows.ofTimeDifferenceAndGrace(ms(10), ms(grace));
    }

    static SessionWindows sessions(long grace) {
        return SessionWindows.ofInactivityGapAndGrace(ms(5), ms(grace));
    }

    /** A trail lists the records of an aggregate, so it shows which were added and in what order. */
    static Object start() {
        return ">";
    }

    static Object trail(String key, Object value, Object trail) {
        return concat(trail, " ", id(value));
    }

    static Object mergeTrails(String key, Object left, Object right) {
        return concat("(", left, "|", right, ")");
    }

    static Object total(Object total, Object value) {
        return object("id", concat(id(total), " ", id(value)), "n", plus(n(total), n(value)));
    }

    static Object ids(Object left, Object right) {
        return object("left", id(left), "right", id(right));
    }

    static Object both(Object left, Object right) {
        return object("left", left, "right", right);
    }

    /** Twins of {@code fields} keep every value, and work the fields out afresh in {@link #summary}. */
    static Object append(String key, Object value, Object values) {
        return appendAll(key, values, Collections.singletonList(value));
    }

    static Object appendAll(String key, Object left, Object right) {
        List<Object> all = new ArrayList<>((List<?>) left);
        all.addAll((List<?>) right);
        return all;
    }

    static Object summary(Object values) {
        List<?> all = (List<?>) values;
        List<String> refs = all.stream().map(Json::ref).filter(Objects::nonNull).toList();
        List<Long> numbers = all.stream().map(Json::n).filter(Objects::nonNull).toList();
        Long total = numbers.stream().reduce(Long::sum).orElse(null);
        return object(
            "records", all.size(),
            "refs", refs.size(),
            "kinds", new HashSet<>(refs).size(),
            "total", total,
            "high", numbers.stream().filter(n -> n > 5).reduce(Long::sum).orElse(null),
            "least", numbers.stream().min(Long::compare).orElse(null),
            "most", numbers.stream().max(Long::compare).orElse(null),
            "mean", total == null ? null : (double) total / numbers.size(),
            "first", ref(all.get(0)),
            "last", ref(all.get(all.size() - 1)),
            "ids", all.stream().map(Json::id).toList());
    }
}
