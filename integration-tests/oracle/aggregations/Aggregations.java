package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import java.util.List;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/** Aggregations of streams without windows, and every kind of cogroup. */
final class Aggregations {
    static void count(Twin t) {
        t.stream("clicks").groupByKey().count(counts("counts")).toStream().to("out");
    }

    static void countByField(Twin t) {
        out(t.stream("clicks").groupBy((key, value) -> ref(value))
            .count(Materialized.as(Stores.inMemoryKeyValueStore("counts"))));
    }

    static void countLeastRecentlyUsed(Twin t) {
        out(t.stream("clicks").groupByKey().count(Materialized.as(Stores.lruMap("counts", 2))));
    }

    static void reduce(Twin t) {
        out(t.stream("clicks").groupByKey().reduce(Twin::total, store("totals")));
    }

    static void reduceToNull(Twin t) {
        out(t.stream("clicks").groupByKey()
            .reduce((best, value) -> n(value) > n(best) ? value : null, store("totals")));
    }

    static void aggregate(Twin t) {
        out(t.stream("clicks").groupByKey().aggregate(Twin::start, Twin::trail, store("trails")));
    }

    static void aggregateToNull(Twin t) {
        out(t.stream("clicks").groupByKey()
            .aggregate(Twin::start, (key, value, trail) -> above(value, 2) ? trail(key, value, trail) : null,
                store("trails")));
    }

    static void aggregateFields(Twin t) {
        out(t.stream("clicks").groupByKey().aggregate(List::of, Twin::append, store("totals"))
            .mapValues(Twin::summary));
    }

    static void cogroup(Twin t) {
        out(withClicks(t, t.stream("views").groupByKey()).aggregate(Twin::start, store("trails")));
    }

    static void cogroupRekeyed(Twin t) {
        out(withClicks(t, t.stream("views").groupBy((key, value) -> ref(value)))
            .aggregate(Twin::start, store("trails")));
    }

    static void cogroupTumbling(Twin t) {
        out(withClicks(t, t.stream("views").groupByKey()).windowedBy(tumbling(10, 5))
            .aggregate(Twin::start, t.rules().timeJumpsLoseNothing(store("trails"))));
    }

    static void cogroupSliding(Twin t) {
        out(withClicks(t, t.stream("views").groupByKey()).windowedBy(sliding(5))
            .aggregate(Twin::start, t.rules().timeJumpsLoseNothing(store("trails"))));
    }

    static void cogroupSession(Twin t) {
        out(withClicks(t, t.stream("views").groupByKey()).windowedBy(sessions(5))
            .aggregate(Twin::start, Twin::mergeTrails, forAnHour(store("trails"))));
    }

    private static CogroupedKStream<String, Object> withClicks(Twin t, KGroupedStream<String, Object> views) {
        return t.stream("clicks").groupByKey()
            .<Object>cogroup((key, value, trail) -> concat(trail, " +", id(value)))
            .cogroup(views, (key, value, trail) -> concat(trail, " *", id(value)));
    }
}
