import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.BloomFilter;
import org.rocksdb.Options;

/**
 * Runs one Kafka Streams application after another. A line on standard input starts one, with a
 * workload's name and {@code NAME=VALUE} settings between tabs. The next line stops it.
 */
public final class ThroughputPeer {
    private ThroughputPeer() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        int run = 0;
        for (String order = orders.readLine(); order != null; order = orders.readLine()) {
            run++;
            try (KafkaStreams streams = build(order.split("\t"))) {
                streams.setStateListener((state, before) -> {
                    if (state == KafkaStreams.State.PENDING_ERROR) {
                        Runtime.getRuntime().halt(1);
                    }
                });
                streams.start();
                while (!everyThreadWorks(streams)) {
                    Thread.sleep(20);
                }
                System.out.println("run " + run + " has started");
                orders.readLine();
            }
            System.out.println("run " + run + " has stopped");
        }
    }

    private static boolean everyThreadWorks(KafkaStreams streams) {
        return streams.state() == KafkaStreams.State.RUNNING
                && streams.metadataForLocalThreads().stream().noneMatch(thread -> thread.activeTasks().isEmpty());
    }

    private static KafkaStreams build(String[] words) {
        Properties settings = new Properties();
        for (int index = 1; index < words.length; index++) {
            String[] setting = words[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        StreamsBuilder builder = new StreamsBuilder();
        new Workloads(builder, settings.getProperty("application.id") + "-").add(words[0]);
        return new KafkaStreams(builder.build(settings), settings);
    }

    /** Bloom filters on files and memtables. The caches and buffers keep their default sizes. */
    public static final class Filters implements RocksDBConfigSetter {
        private BloomFilter filter;

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            filter = new BloomFilter(10);
            options.setTableFormatConfig(((BlockBasedTableConfig) options.tableFormatConfig()).setFilterPolicy(filter));
            options.setMemtablePrefixBloomSizeRatio(0.02);
            options.setMemtableWholeKeyFiltering(true);
        }

        @Override
        public void close(String store, Options options) {
            filter.close();
        }
    }
}
