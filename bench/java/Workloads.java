import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/**
 * The files in {@code topologies/}, as an expert would write them: each type names only the fields
 * in use, and values that no step reads are not parsed, or sent through a repartition.
 */
final class Workloads {
    record Bid(long auction, long bidder, long price) {}

    record Bidder(long bidder) {}

    record Offer(long bidder, long price) {}

    record Visit(long price, String channel, String url, String extra) {}

    record Person(String name, String city) {}

    record Lot(String item_name, long reserve) {}

    record Event(String item_name, long reserve, long bidder, long price) {}

    record Auction(String item_name, long reserve, long seller) {}

    record LargeBid(long auction, long bidder, long cents) {}

    record Account(long bids, long total, String channel, String url, String extra) {}

    record Summary(long bids, long total, String channel) {}

    record NamedBid(long auction, long price, String name, String city) {}

    record EarlyBid(String item, long reserve, long bidder, long price) {}

    record Listing(String item, long reserve, String name, String city) {}

    private static final ObjectMapper JSON =
            new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final Serde<String> TEXT = Serdes.String();
    private static final byte[] NOTHING = {};

    private final StreamsBuilder builder;
    private final String prefix;
    private final String output;

    Workloads(StreamsBuilder builder, String prefix) {
        this.builder = builder;
        this.prefix = prefix;
        this.output = prefix + "output";
    }

    void add(String name) {
        switch (name) {
            case "filter-project" -> filterProject();
            case "rekey-count" -> rekeyCount();
            case "large-aggregate" -> largeAggregate();
            case "hopping-count" -> hoppingCount();
            case "sessions" -> sessions();
            case "stream-table-join" -> streamTableJoin();
            case "stream-stream-join" -> streamStreamJoin();
            case "foreign-key-join" -> foreignKeyJoin();
            default -> throw new IllegalArgumentException("there is no workload " + name);
        }
    }

    private void filterProject() {
        stream("bids", json(Bid.class))
                .filter((key, bid) -> bid.price > 10_000)
                .mapValues(bid -> new LargeBid(bid.auction, bid.bidder, bid.price * 91))
                .to(output, Produced.with(TEXT, json(LargeBid.class)));
    }

    private void rekeyCount() {
        stream("bids", json(Bidder.class))
                .map((key, bid) -> KeyValue.pair(Long.toString(bid.bidder), NOTHING))
                .groupByKey(Grouped.with(TEXT, Serdes.ByteArray()))
                .count()
                .toStream()
                .to(output, Produced.with(TEXT, Serdes.Long()));
    }

    private void largeAggregate() {
        stream("bids", json(Visit.class))
                .groupByKey()
                .aggregate(
                        () -> new Account(0, 0, null, null, null),
                        (key, bid, old) -> new Account(old.bids + 1, old.total + bid.price, bid.channel, bid.url, bid.extra),
                        Materialized.with(TEXT, json(Account.class)))
                .toStream()
                .mapValues(account -> new Summary(account.bids, account.total, account.channel))
                .to(output, Produced.with(TEXT, json(Summary.class)));
    }

    private void hoppingCount() {
        stream("bids", Serdes.ByteArray())
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofSeconds(10)).advanceBy(Duration.ofSeconds(2)))
                .count()
                .toStream()
                .to(output, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 10_000), Serdes.Long()));
    }

    private void sessions() {
        stream("bids", Serdes.ByteArray())
                .groupByKey()
                .windowedBy(SessionWindows.ofInactivityGapWithNoGrace(Duration.ofSeconds(2)))
                .count()
                .toStream()
                .to(output, Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), Serdes.Long()));
    }

    private void streamTableJoin() {
        stream("bids", json(Bid.class))
                .join(table("people", Person.class), (bid, who) -> new NamedBid(bid.auction, bid.price, who.name, who.city))
                .to(output, Produced.with(TEXT, json(NamedBid.class)));
    }

    private void streamStreamJoin() {
        JoinWindows window = JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(5), Duration.ofSeconds(20))
                .before(Duration.ofSeconds(1));
        KStream<String, Event> events = stream("events", json(Event.class));
        events.filter((key, event) -> event.item_name != null)
                .mapValues(event -> new Lot(event.item_name, event.reserve))
                .join(
                        events.filter((key, event) -> event.item_name == null)
                                .mapValues(event -> new Offer(event.bidder, event.price)),
                        (lot, offer) -> new EarlyBid(lot.item_name, lot.reserve, offer.bidder, offer.price),
                        window,
                        StreamJoined.with(TEXT, json(Lot.class), json(Offer.class)))
                .to(output, Produced.with(TEXT, json(EarlyBid.class)));
    }

    private void foreignKeyJoin() {
        table("auctions", Auction.class)
                .join(
                        table("people", Person.class),
                        (Auction auction) -> Long.toString(auction.seller),
                        (auction, seller) -> new Listing(auction.item_name, auction.reserve, seller.name, seller.city))
                .toStream()
                .to(output, Produced.with(TEXT, json(Listing.class)));
    }

    private <V> KStream<String, V> stream(String topic, Serde<V> values) {
        return builder.stream(prefix + topic, Consumed.with(TEXT, values));
    }

    private <V> KTable<String, V> table(String topic, Class<V> type) {
        return builder.table(prefix + topic, Consumed.with(TEXT, json(type)));
    }

    private static <T> Serde<T> json(Class<T> type) {
        ObjectReader reader = JSON.readerFor(type);
        ObjectWriter writer = JSON.writerFor(type);
        return Serdes.serdeFrom(
                (topic, value) -> {
                    try {
                        return value == null ? null : writer.writeValueAsBytes(value);
                    } catch (IOException error) {
                        throw new UncheckedIOException(error);
                    }
                },
                (topic, bytes) -> {
                    try {
                        return bytes == null ? null : reader.<T>readValue(bytes);
                    } catch (IOException error) {
                        throw new UncheckedIOException(error);
                    }
                });
    }
}
