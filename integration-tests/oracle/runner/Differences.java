package oracle;

import static oracle.Json.JSON;
import static oracle.Twin.*;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.function.UnaryOperator;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.internals.suppress.FinalResultsSuppressionBuilder;
import org.apache.kafka.streams.state.*;

/**
 * Rillway's deliberate differences. Each rule makes the smallest change to a twin that has Kafka Streams do as Rillway
 * does, so that their outputs can be compared exactly. One more rule is {@link PromptJoins}.
 */
record Differences(boolean apply) {
    /** Kafka Streams' filter drops needless tombstones only if its table's store has a name. */
    KTable<String, Object> storeNamesChangeNothing(StreamsBuilder builder, String topic) {
        Consumed<String, Object> consumed = Consumed.with(TEXT, JSON);
        return apply ? builder.table(topic, consumed, store(topic)) : builder.table(topic, consumed);
    }

    /** Without a store, a joined row's timestamp is worked out anew from the sides that remain. */
    KTable<String, Object> storeNamesChangeNothing(KTable<String, Object> joined) {
        return apply ? joined.mapValues(value -> value, store("joined")) : joined;
    }

    /**
     * A stream's aggregate reports its initial value as the old row of a new key, a session of one instant reports no
     * old row, and suppress reports one that it never emitted. A copy of the table knows what it really held.
     */
    <K, V> KTable<K, V> oldRowsAreReal(KTable<K, V> table, Serde<K> keys, Serde<V> values) {
        var copy = Materialized.<K, V, KeyValueStore<Bytes, byte[]>>as("copy").withKeySerde(keys)
            .withValueSerde(values);
        return apply ? table.mapValues(value -> value, copy) : table;
    }

    /** A deletion reaches both sides of a self-join at once, and each keeps silent as the other has no row. */
    KStream<String, Object> selfJoinsDelete(KTable<String, Object> joined, KTable<String, Object> table) {
        KStream<String, Object> deletions = table.filter((key, value) -> true).toStream()
            .filter((key, value) -> value == null);
        return apply ? joined.toStream().merge(deletions) : joined.toStream();
    }

    /** A stream's mapper is called for a tombstone too. */
    ValueMapper<Object, Object> deletionsSurviveMappings(ValueMapper<Object, Object> mapper) {
        return value -> apply && value == null ? null : mapper.apply(value);
    }

    /** A group stays until its subtractor gives null. {@code totals} counts the group's rows in "rows". */
    Object emptyGroupsGo(Object totals) {
        return apply && (Long) Json.field(totals, "rows") == 0 ? null : totals;
    }

    /** The store forgets a tombstone that has the timestamp of the row it deletes, unless it is written twice. */
    VersionedBytesStoreSupplier versionedDeletionsHold(VersionedBytesStoreSupplier supplier) {
        if (!apply) {
            return supplier;
        }
        return proxy(VersionedBytesStoreSupplier.class, (self, asked, arguments) -> {
            Object answer = asked.invoke(supplier, arguments);
            return answer instanceof VersionedBytesStore store ? deletingTwice(store) : answer;
        });
    }

    private static VersionedBytesStore deletingTwice(VersionedBytesStore store) {
        return proxy(VersionedBytesStore.class, (self, asked, arguments) -> {
            if (asked.getName().equals("put") && arguments[1] == null) {
                asked.invoke(store, arguments);
            }
            return asked.invoke(store, arguments);
        });
    }

    private static <T> T proxy(Class<T> type, InvocationHandler handler) {
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
    }

    /** By default a window can expire before it has been read for the last time. */
    <V> Materialized<String, V, WindowStore<Bytes, byte[]>> timeJumpsLoseNothing(
        Materialized<String, V, WindowStore<Bytes, byte[]>> store
    ) {
        return apply ? forAnHour(store) : store;
    }

    /** By default a session expires one millisecond before it closes. */
    <V> Materialized<String, V, SessionStore<Bytes, byte[]>> openSessionsMerge(
        SessionWindows windows, Materialized<String, V, SessionStore<Bytes, byte[]>> store
    ) {
        long open = windows.inactivityGap() + windows.gracePeriodMs() + 1;
        return apply ? store.withRetention(ms(open)) : store;
    }

    /** For windows that include their end. {@code wait} is how long Kafka Streams waits after it: 1 ms too short. */
    Suppressed<? super Windowed<String>> suppressReleasesOnce(long wait) {
        var buffer = Suppressed.BufferConfig.unbounded();
        return apply
            ? new FinalResultsSuppressionBuilder<Windowed<String>>("held", buffer)
                .buildFinalResultsSuppression(ms(wait + 1))
            : Suppressed.untilWindowCloses(buffer);
    }

    KStream<String, Object> repartitionKeepsNullKeys(KStream<String, Object> stream) {
        return disguisingNullKeys(stream, KStream::repartition);
    }

    /** A null key makes Kafka Streams' left join with a grace period throw. */
    KStream<String, Object> nullKeysWaitToo(
        KStream<String, Object> stream, UnaryOperator<KStream<String, Object>> join
    ) {
        return disguisingNullKeys(stream, join);
    }

    /** The empty key is in no input, and sorts first as a null key does. */
    private KStream<String, Object> disguisingNullKeys(
        KStream<String, Object> stream, UnaryOperator<KStream<String, Object>> step
    ) {
        if (!apply) {
            return step.apply(stream);
        }
        return step.apply(stream.selectKey((key, value) -> key == null ? "" : key))
            .selectKey((key, value) -> key.isEmpty() ? null : key);
    }
}
