package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import java.util.List;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.state.SessionStore;

/** Each kind of window with updates, with final results, and suppressed. */
final class Windows {
    private static final EmitStrategy FINAL = EmitStrategy.onWindowClose();

    static void tumblingCount(Twin t) {
        out(clicks(t).windowedBy(tumbling(10, 0)).count(counts("counts")));
    }

    static void tumblingGrace(Twin t) {
        out(trails(clicks(t).windowedBy(tumbling(10, 5))));
    }

    static void tumblingFinal(Twin t) {
        out(finalTrails(t, clicks(t).windowedBy(tumbling(10, 5))));
    }

    static void tumblingSuppress(Twin t) {
        out(trails(clicks(t).windowedBy(tumbling(10, 5)))
            .suppress(Suppressed.untilWindowCloses(BufferConfig.unbounded())));
    }

    static void tumblingReduce(Twin t) {
        out(clicks(t).windowedBy(tumbling(10, 5)).reduce(Twin::total, store("totals")));
    }

    static void tumblingRekeyed(Twin t) {
        out(t.stream("clicks").groupBy((key, value) -> ref(value)).windowedBy(tumbling(10, 0)).emitStrategy(FINAL)
            .count(forAnHour(counts("counts"))));
    }

    static void hoppingCount(Twin t) {
        out(clicks(t).windowedBy(hopping(0)).count(counts("counts")));
    }

    static void hoppingGrace(Twin t) {
        out(trails(clicks(t).windowedBy(hopping(5))));
    }

    static void hoppingFinal(Twin t) {
        out(finalTrails(t, clicks(t).windowedBy(hopping(5))));
    }

    static void hoppingSuppress(Twin t) {
        out(trails(clicks(t).windowedBy(hopping(5))).suppress(Suppressed.untilWindowCloses(BufferConfig.unbounded())));
    }

    static void slidingCount(Twin t) {
        out(clicks(t).windowedBy(sliding(0)).count(t.rules().timeJumpsLoseNothing(counts("counts"))));
    }

    static void slidingGrace(Twin t) {
        out(slidingTrails(t));
    }

    static void slidingFinal(Twin t) {
        out(finalTrails(t, clicks(t).windowedBy(sliding(5))));
    }

    static void slidingSuppress(Twin t) {
        out(slidingTrails(t).suppress(t.rules().suppressReleasesOnce(5)));
    }

    static void slidingReduce(Twin t) {
        out(clicks(t).windowedBy(sliding(5)).reduce(Twin::total, t.rules().timeJumpsLoseNothing(store("totals"))));
    }

    static void sessionCount(Twin t) {
        out(sessionCounts(t, 0));
    }

    static void sessionGrace(Twin t) {
        out(sessionTrails(t));
    }

    /** Always on RocksDB: the store in memory forgets sessions before they are emitted, and orders them otherwise. */
    static void sessionFinal(Twin t) {
        var store = Twin.<SessionStore<Bytes, byte[]>>store("trails").withStoreType(Materialized.StoreType.ROCKS_DB);
        out(clicks(t).windowedBy(sessions(5)).emitStrategy(FINAL)
            .aggregate(Twin::start, Twin::trail, Twin::mergeTrails, t.rules().openSessionsMerge(sessions(5), store)));
    }

    static void sessionSuppress(Twin t) {
        out(sessionTrails(t).suppress(t.rules().suppressReleasesOnce(5 + 5)));
    }

    static void sessionReduce(Twin t) {
        out(clicks(t).windowedBy(sessions(5))
            .reduce(Twin::total, t.rules().openSessionsMerge(sessions(5), store("totals"))));
    }

    static void sessionFields(Twin t) {
        out(clicks(t).windowedBy(sessions(20))
            .aggregate(List::of, Twin::append, Twin::appendAll, t.rules()
                .openSessionsMerge(sessions(20), store("totals")))
            .mapValues(Twin::summary));
    }

    static void sessionRetention(Twin t) {
        out(clicks(t).windowedBy(sessions(5))
            .aggregate(Twin::start, Twin::trail, Twin::mergeTrails, forAnHour(store("trails"))));
    }

    static void windowBounds(Twin t) {
        clicks(t).windowedBy(tumbling(10, 0).advanceBy(ms(5))).count(counts("counts")).toStream()
            .map((key, count) ->
                KeyValue.pair(key.key(),
                    object("start", key.window().start(), "end", key.window().end(), "count", count)))
            .to("out");
    }

    static void windowedFilter(Twin t) {
        var counts = clicks(t).windowedBy(tumbling(20, 5)).count(counts("counts"));
        out(t.rules().oldRowsAreReal(counts, WindowedSerdes.timeWindowedSerdeFrom(String.class, 20), LONG)
            .filter((key, count) -> count % 2 == 0));
    }

    static void windowedSuppressForATime(Twin t) {
        out(sessionCounts(t, 5).suppress(Suppressed.untilTimeLimit(ms(8), BufferConfig.unbounded())));
    }

    static KTable<Windowed<String>, Long> sessionCounts(Twin t, long grace) {
        return clicks(t).windowedBy(sessions(grace))
            .count(t.rules().openSessionsMerge(sessions(grace), counts("sessions")));
    }

    private static KGroupedStream<String, Object> clicks(Twin t) {
        return t.stream("clicks").groupByKey();
    }

    private static TimeWindows hopping(long grace) {
        return tumbling(10, grace).advanceBy(ms(4));
    }

    private static KTable<Windowed<String>, Object> trails(TimeWindowedKStream<String, Object> windowed) {
        return windowed.aggregate(Twin::start, Twin::trail, store("trails"));
    }

    private static KTable<Windowed<String>, Object> finalTrails(Twin t, TimeWindowedKStream<String, Object> windowed) {
        return windowed.emitStrategy(FINAL)
            .aggregate(Twin::start, Twin::trail, t.rules().timeJumpsLoseNothing(store("trails")));
    }

    private static KTable<Windowed<String>, Object> slidingTrails(Twin t) {
        return clicks(t).windowedBy(sliding(5))
            .aggregate(Twin::start, Twin::trail, t.rules().timeJumpsLoseNothing(store("trails")));
    }

    private static KTable<Windowed<String>, Object> sessionTrails(Twin t) {
        return clicks(t).windowedBy(sessions(5))
            .aggregate(Twin::start, Twin::trail, Twin::mergeTrails, t.rules()
                .openSessionsMerge(sessions(5), store("trails")));
    }
}
