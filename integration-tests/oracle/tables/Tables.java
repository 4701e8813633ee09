package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.state.Stores;

/** Tables, their aggregations, and suppression. */
final class Tables {
    static void table(Twin t) {
        out(t.table("users"));
    }

    static void tableFilter(Twin t) {
        out(t.table("users").filter((key, value) -> above(value, 3)));
    }

    static void tableFilterNot(Twin t) {
        out(t.table("users").filterNot((key, value) -> above(value, 3)));
    }

    static void tableMapValues(Twin t) {
        out(t.table("users").mapValues((key, value) -> object("id", id(value), "key", key)));
    }

    static void tableMapThenFilter(Twin t) {
        out(t.table("users").mapValues(Json::ref).filter((key, value) -> !value.equals("a")));
    }

    static void tableToStream(Twin t) {
        out(t.table("users").toStream().mapValues(t.rules().deletionsSurviveMappings(value -> object("id", id(value)))));
    }

    static void toTable(Twin t) {
        out(t.stream("clicks").toTable(store("latest")));
    }

    static void toTableRekeyed(Twin t) {
        out(t.stream("clicks").selectKey((key, value) -> ref(value))
            .toTable(Materialized.as(Stores.inMemoryKeyValueStore("latest")))
            .filter((key, value) -> above(value, 3)));
    }

    static void versionedTable(Twin t) {
        out(t.versionedTable("users"));
    }

    static void versionedFilter(Twin t) {
        out(t.versionedTable("users").filter((key, value) -> above(value, 3)));
    }

    static void versionedToTable(Twin t) {
        out(t.stream("clicks").toTable(t.versioned("latest", 10)));
    }

    static void versionedCount(Twin t) {
        out(byRef(t.versionedTable("users")).count(counts("counts")));
    }

    static void tableCount(Twin t) {
        out(byRef(t.table("users")).count(counts("counts")));
    }

    static void tableCountByKey(Twin t) {
        out(t.table("users").groupBy(KeyValue::pair).count(counts("counts")));
    }

    static void tableReduce(Twin t) {
        out(byRef(t.table("users").mapValues(value -> object("ref", ref(value), "n", n(value))))
            .reduce(
                (total, value) -> object("n", n(total) + n(value)),
                (total, value) -> object("n", n(total) - n(value)),
                store("totals"))
            .mapValues(Json::n));
    }

    static void tableAggregate(Twin t) {
        out(byRef(t.table("users"))
            .aggregate(Twin::start, Twin::trail, (key, value, trail) -> concat(trail, " -", id(value)),
                store("trails")));
    }

    static void tableAggregateFields(Twin t) {
        out(byRef(t.table("users")).aggregate(
            () -> object("rows", 0L, "high", 0L, "total", null),
            (key, value, totals) -> tally(totals, value, 1),
            (key, value, totals) -> t.rules().emptyGroupsGo(tally(totals, value, -1)),
            store("totals")));
    }

    static void suppressForATime(Twin t) {
        out(t.table("users").suppress(Suppressed.untilTimeLimit(ms(10), BufferConfig.unbounded())));
    }

    static void suppressMaxRecords(Twin t) {
        out(t.table("users").suppress(Suppressed.untilTimeLimit(ms(20), BufferConfig.maxRecords(2))));
    }

    static void suppressMaxBytes(Twin t) {
        out(t.table("users").suppress(Suppressed.untilTimeLimit(ms(20), BufferConfig.maxBytes(1))));
    }

    static KGroupedTable<String, Object> byRef(KTable<String, Object> table) {
        return table.groupBy((key, value) -> KeyValue.pair(ref(value), value), Grouped.with(TEXT, JSON));
    }

    private static Object tally(Object totals, Object value, long sign) {
        long rows = (Long) field(totals, "rows") + sign;
        long high = (Long) field(totals, "high") + (above(value, 5) ? sign : 0);
        long total = (field(totals, "total") instanceof Long before ? before : 0) + sign * n(value);
        return object("rows", rows, "high", high, "total", rows == 0 ? null : total);
    }
}
