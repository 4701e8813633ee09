package oracle;

import static oracle.Json.*;
import static oracle.Twin.*;

import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;

/** Every kind and type of join. */
final class Joins {
    static void streamStreamInner(Twin t) {
        out(t.stream("clicks").join(t.stream("views"), Twin::ids, within(5, 5, 5)));
    }

    static void streamStreamInnerLopsided(Twin t) {
        out(t.stream("clicks").join(t.stream("views"), Twin::ids, within(2, 9, 0)));
    }

    static void streamStreamLeft(Twin t) {
        out(t.stream("clicks").leftJoin(t.stream("views"), Twin::ids, within(5, 5, 5)));
    }

    static void streamStreamLeftLopsided(Twin t) {
        out(t.stream("clicks").leftJoin(t.stream("views"), Twin::ids, within(2, 9, 0)));
    }

    static void streamStreamOuter(Twin t) {
        out(t.stream("clicks").outerJoin(t.stream("views"), Twin::ids, within(5, 5, 5)));
    }

    static void streamStreamOuterLopsided(Twin t) {
        out(t.stream("clicks").outerJoin(t.stream("views"), Twin::ids, within(2, 9, 0)));
    }

    static void streamStreamRekeyed(Twin t) {
        out(rekeyed(t).leftJoin(t.stream("views"), Twin::both, within(8, 0, 3)));
    }

    static void streamTableInner(Twin t) {
        out(t.stream("clicks").join(t.table("users"), Twin::ids));
    }

    static void streamTableInnerVersioned(Twin t) {
        out(t.stream("clicks").join(t.versionedTable("users"), Twin::ids));
    }

    static void streamTableInnerGrace(Twin t) {
        out(t.stream("clicks").join(t.versionedTable("users"), Twin::ids, grace()));
    }

    static void streamTableInnerRekeyed(Twin t) {
        out(rekeyed(t).join(t.table("users"), Twin::ids));
    }

    static void streamTableLeft(Twin t) {
        out(t.stream("clicks").leftJoin(t.table("users"), Twin::ids));
    }

    static void streamTableLeftVersioned(Twin t) {
        out(t.stream("clicks").leftJoin(t.versionedTable("users"), Twin::ids));
    }

    static void streamTableLeftGrace(Twin t) {
        var users = t.versionedTable("users");
        out(t.rules().nullKeysWaitToo(t.stream("clicks"), clicks -> clicks.leftJoin(users, Twin::ids, grace())));
    }

    static void streamTableLeftRekeyed(Twin t) {
        out(rekeyed(t).leftJoin(t.table("users"), Twin::ids));
    }

    /** Kafka Streams has no such join, so the twin changes the key, and then changes it back. */
    static void streamTableForeignKey(Twin t) {
        out(t.stream("clicks").filter((key, value) -> value != null)
            .map((key, value) -> KeyValue.pair(ref(value), object("key", key, "id", id(value))))
            .leftJoin(t.table("users"), Twin::both)
            .map((key, pair) -> KeyValue.pair(
                (String) field(field(pair, "left"), "key"), ids(field(pair, "left"), field(pair, "right")))));
    }

    static void streamGlobalInner(Twin t) {
        out(t.stream("clicks").join(t.globalTable("sites"), (key, value) -> ref(value), Twin::ids));
    }

    static void streamGlobalLeft(Twin t) {
        out(t.stream("clicks").leftJoin(t.globalTable("sites"), (key, value) -> ref(value), Twin::ids));
    }

    static void streamGlobalByKey(Twin t) {
        out(t.stream("clicks").join(t.globalTable("sites"), (key, value) -> key, Twin::both));
    }

    static void tableTableInner(Twin t) {
        out(t.table("users").join(t.table("teams"), Twin::ids));
    }

    static void tableTableInnerVersioned(Twin t) {
        out(t.versionedTable("users").join(t.versionedTable("teams"), Twin::ids));
    }

    static void tableTableLeft(Twin t) {
        out(t.table("users").leftJoin(t.table("teams"), Twin::ids));
    }

    static void tableTableLeftVersioned(Twin t) {
        out(t.versionedTable("users").leftJoin(t.versionedTable("teams"), Twin::ids));
    }

    static void tableTableOuter(Twin t) {
        out(t.table("users").outerJoin(t.table("teams"), Twin::ids));
    }

    static void tableTableOuterVersioned(Twin t) {
        out(t.versionedTable("users").outerJoin(t.versionedTable("teams"), Twin::ids));
    }

    static void foreignKeyInner(Twin t) {
        out(t.table("users").join(t.table("teams"), Json::ref, Twin::ids, store("members")));
    }

    static void foreignKeyInnerVersioned(Twin t) {
        out(t.versionedTable("users").join(t.versionedTable("teams"), Json::ref, Twin::ids, store("members")));
    }

    static void foreignKeyLeft(Twin t) {
        out(t.table("users").leftJoin(t.table("teams"), Json::ref, Twin::ids, store("members")));
    }

    static void foreignKeyLeftVersioned(Twin t) {
        out(t.versionedTable("users").leftJoin(t.versionedTable("teams"), Json::ref, Twin::ids, store("members")));
    }

    private static KStream<String, Object> rekeyed(Twin t) {
        return t.stream("clicks").selectKey((key, value) -> ref(value));
    }

    private static Joined<String, Object, Object> grace() {
        return Joined.with(TEXT, JSON, JSON).withGracePeriod(ms(8));
    }
}
