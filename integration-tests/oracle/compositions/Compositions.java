package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;

/** Operators in combination, where the order of forwarding shows. */
final class Compositions {
    static void diamond(Twin t) {
        var clicks = t.stream("clicks");
        var high = clicks.filter((key, value) -> above(value, 3)).mapValues(value -> object("high", id(value)));
        out(clicks.mapValues(value -> object("all", id(value))).merge(high));
    }

    static void flatMapDiamond(Twin t) {
        var tags = t.stream("clicks").flatMapValues(Json::tags);
        out(tags.mapValues(tag -> object("id", tag)).merge(tags.mapValues(tag -> object("id", upper(tag))))
            .groupByKey().aggregate(Twin::start, Twin::trail, store("trails")));
    }

    static void twoPathsOneTopic(Twin t) {
        var tags = t.stream("clicks").flatMapValues(Json::tags);
        out(tags);
        out(tags.mapValues(Json::upper));
    }

    static void branchThenJoin(Twin t) {
        var branches = t.stream("clicks").split(Named.as("is-"))
            .branch((key, value) -> above(value, 4), Branched.as("high"))
            .defaultBranch(Branched.as("low"));
        out(branches.get("is-high").outerJoin(branches.get("is-low"), Twin::ids, within(6, 3, 2)));
    }

    static void streamSelfJoin(Twin t) {
        var clicks = t.stream("clicks");
        out(clicks.join(clicks, Twin::ids, within(5, 5, 5)));
    }

    static void streamSelfOuterJoin(Twin t) {
        var clicks = t.stream("clicks");
        out(clicks.outerJoin(clicks, Twin::ids, within(2, 6, 0)));
    }

    static void tableSelfJoin(Twin t) {
        var users = t.table("users");
        out(users.leftJoin(users.filter((key, value) -> above(value, 3)), Twin::ids));
    }

    static void tableSelfInnerJoin(Twin t) {
        var users = t.table("users");
        out(t.rules().selfJoinsDelete(users.join(users, Twin::ids), users));
    }

    static void foreignKeySelfJoin(Twin t) {
        var users = t.table("users");
        out(users.join(users, Json::ref, Twin::ids, store("managers")));
    }

    static void chainedTableJoins(Twin t) {
        out(t.rules().storeNamesChangeNothing(t.table("users").leftJoin(t.table("teams"), Twin::ids))
            .join(t.table("sites"), (pair, site) -> both(pair, id(site))));
    }

    static void chainedOuterJoins(Twin t) {
        out(t.rules().storeNamesChangeNothing(t.table("users").outerJoin(t.table("teams"), Twin::ids))
            .outerJoin(t.table("sites"), (pair, site) -> both(pair, id(site))));
    }

    static void chainedStreamJoins(Twin t) {
        out(t.stream("clicks").join(t.table("users"), (click, user) -> object("id", id(click), "ref", ref(user)))
            .leftJoin(t.globalTable("sites"), (key, value) -> ref(value), Twin::ids));
    }

    static void windowAfterJoin(Twin t) {
        out(t.stream("clicks").join(t.stream("views"), Twin::ids, within(5, 5, 5))
            .groupByKey().windowedBy(tumbling(10, 5)).count(counts("counts")));
    }

    static void finalWindowAfterLeftJoin(Twin t) {
        out(t.stream("clicks").leftJoin(t.stream("views"), Twin::ids, within(4, 4, 0))
            .groupByKey().windowedBy(tumbling(10, 8)).emitStrategy(EmitStrategy.onWindowClose())
            .count(t.rules().timeJumpsLoseNothing(counts("counts"))));
    }

    static void joinOwnAggregate(Twin t) {
        var clicks = t.stream("clicks");
        var counted = clicks.groupByKey().count(counts("counts"));
        out(clicks.join(counted, (click, count) -> object("id", id(click), "count", count)));
    }

    static void flatMapJoinOwnAggregate(Twin t) {
        var tags = t.stream("clicks").flatMapValues(Json::tags);
        out(tags.leftJoin(tags.groupByKey().count(counts("counts")), Twin::both));
    }

    static void joinTwoAggregates(Twin t) {
        var clicks = t.stream("clicks");
        var counted = clicks.groupByKey().count(counts("counts"));
        KTable<String, Object> trailed =
            clicks.filter((key, value) -> above(value, 3)).groupByKey()
                .aggregate(Twin::start, Twin::trail, store("trails"));
        out(counted.outerJoin(trailed, Twin::both));
    }

    static void joinWindowedAggregates(Twin t) {
        var clicked = t.stream("clicks").groupByKey().windowedBy(tumbling(20, 5))
            .count(forAnHour(counts("click-counts")));
        var viewed = t.stream("views").groupByKey().windowedBy(tumbling(20, 5))
            .count(forAnHour(counts("view-counts")));
        out(clicked.leftJoin(viewed, Twin::both));
    }

    static void joinDerivedTable(Twin t) {
        var high = t.table("users").filter((key, value) -> above(value, 3))
            .mapValues(value -> object("id", upper(id(value))));
        out(t.stream("clicks").leftJoin(high, Twin::ids));
    }

    static void joinJoinedTables(Twin t) {
        var pairs = t.table("users").join(t.table("teams"), Twin::ids);
        out(t.stream("clicks").leftJoin(pairs, (click, pair) -> both(id(click), pair)));
    }

    static void joinSuppressedTable(Twin t) {
        var calm = t.table("users").suppress(Suppressed.untilTimeLimit(ms(10), Suppressed.BufferConfig.unbounded()));
        out(t.stream("clicks").leftJoin(calm, Twin::ids));
    }

    static void countOfCounts(Twin t) {
        out(t.rules().oldRowsAreReal(t.stream("clicks").groupByKey().count(counts("counts")), TEXT, LONG)
            .groupBy((key, count) -> KeyValue.<String, Object>pair("rest-" + count % 3, count))
            .count(counts("keys-by-rest")));
    }

    static void countAfterTableJoin(Twin t) {
        out(Tables.byRef(t.table("users").join(t.table("teams"), (user, team) -> object("ref", ref(team))))
            .count(counts("counts")));
    }

    static void countAfterForeignKeyJoin(Twin t) {
        ValueJoiner<Object, Object, Object> teamRef = (user, team) -> object("ref", ref(team));
        out(Tables.byRef(t.table("users").join(t.table("teams"), Json::ref, teamRef, store("members")))
            .count(counts("counts")));
    }

    static void countOfSessions(Twin t) {
        var keys = WindowedSerdes.sessionWindowedSerdeFrom(String.class);
        out(t.rules().oldRowsAreReal(Windows.sessionCounts(t, 5), keys, LONG)
            .groupBy((key, count) -> KeyValue.<String, Object>pair(key.key(), count))
            .count(counts("sessions-by-key")));
    }

    static void windowOfFinalWindows(Twin t) {
        out(t.stream("clicks").groupByKey().windowedBy(tumbling(5, 0)).emitStrategy(EmitStrategy.onWindowClose())
            .count(t.rules().timeJumpsLoseNothing(counts("counts"))).toStream()
            .map((key, count) -> KeyValue.pair("all", object("id", concat(key.key(), count))))
            .groupByKey().windowedBy(tumbling(20, 5)).aggregate(Twin::start, Twin::trail, store("trails")));
    }

    static void oneKeyChangeTwoAggregates(Twin t) {
        var byRef = t.stream("clicks").selectKey((key, value) -> ref(value));
        byRef.groupByKey().count(counts("counts")).toStream().<Object>mapValues(count -> count).to("counted");
        out(byRef.filter((key, value) -> above(value, 3)).groupByKey().windowedBy(tumbling(10, 5))
            .aggregate(Twin::start, Twin::trail, store("trails")));
    }

    static void countAfterFilter(Twin t) {
        out(Tables.byRef(t.table("users").filter((key, value) -> above(value, 3))).count(counts("counts")));
    }

    static void countAfterSuppress(Twin t) {
        var calm = t.table("users").suppress(Suppressed.untilTimeLimit(ms(10), Suppressed.BufferConfig.unbounded()));
        out(Tables.byRef(t.rules().oldRowsAreReal(calm, TEXT, JSON)).count(counts("counts")));
    }

    static void countOfWindows(Twin t) {
        out(t.stream("clicks").groupByKey().windowedBy(tumbling(10, 5).advanceBy(ms(5))).count(counts("counts"))
            .groupBy((key, count) -> KeyValue.<String, Object>pair(key.key(), count), Grouped.with(TEXT, JSON))
            .reduce((total, n) -> (Long) total + (Long) n, (total, n) -> (Long) total - (Long) n, store("totals")));
    }

    static void suppressAfterFilter(Twin t) {
        out(t.stream("clicks").groupByKey().windowedBy(tumbling(20, 5)).count(counts("counts"))
            .filter((key, count) -> count % 2 == 1)
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded())));
    }

    static void joinDerivedVersionedTable(Twin t) {
        var high = t.versionedTable("users").filter((key, value) -> above(value, 3));
        out(t.stream("clicks").leftJoin(high.mapValues(value -> object("id", upper(id(value)))), Twin::ids));
    }

    static void joinVersionedToPlain(Twin t) {
        out(t.versionedTable("users").outerJoin(t.table("teams"), Twin::ids));
    }

    static void joinRekeyedTable(Twin t) {
        var latest = t.stream("clicks").selectKey((key, value) -> ref(value)).toTable(store("latest"));
        out(t.table("users").outerJoin(latest, Twin::ids));
    }

    static void foreignKeyToFilteredTable(Twin t) {
        var high = t.table("teams").filter((key, value) -> above(value, 3));
        out(t.table("users").leftJoin(high, Json::ref, Twin::ids, store("members")));
    }

    static void chainedForeignKeyJoins(Twin t) {
        ValueJoiner<Object, Object, Object> member = (user, team) -> object("id", id(user), "ref", ref(team));
        out(t.table("users").join(t.table("teams"), Json::ref, member, store("members"))
            .leftJoin(t.table("sites"), Json::ref, Twin::ids, store("residents")));
    }

    static void threeStreamJoin(Twin t) {
        out(t.stream("clicks")
            .leftJoin(t.stream("views"), (click, view) -> object("id", concat(id(click), id(view))), within(5, 5, 0))
            .outerJoin(t.stream("orders"), Twin::ids, within(3, 7, 6)));
    }

    static void wordCount(Twin t) {
        out(t.stream("clicks").flatMapValues(Json::tags).groupBy((key, tag) -> (String) tag).count(counts("counts")));
    }
}
