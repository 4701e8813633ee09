import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaClientSupplier;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.ThreadMetadata;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StandbyUpdateListener;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.processor.TaskId;

/**
 * One Kafka Streams instance that counts by key: {@code STATUS-FILE INPUT OUTPUT NAME=VALUE...}.
 *
 * <p>It keeps its tasks' state in the status file. A line on standard input starts a probing
 * rebalance. SIGTERM closes it and leaves the group.
 */
public final class FailoverPeer {
    private static final Duration STATUS_INTERVAL = Duration.ofMillis(100);

    private FailoverPeer() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Properties settings = new Properties();
        for (int index = 3; index < arguments.length; index++) {
            String[] setting = arguments[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(Serdes.String(), Serdes.String()))
                .groupByKey()
                .count(Materialized.as("counts"))
                .toStream()
                .to(arguments[2], Produced.with(Serdes.String(), Serdes.Long()));

        Clients clients = new Clients();
        Restore restore = new Restore();
        Standbys standbys = new Standbys();
        KafkaStreams streams = new KafkaStreams(builder.build(), settings, clients);
        streams.setGlobalStateRestoreListener(restore);
        streams.setStandbyUpdateListener(standbys);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            boolean healthy = streams.state().isRunningOrRebalancing();
            boolean closed = streams.close(
                    CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
            Runtime.getRuntime().halt(healthy && closed ? 0 : 1);
        }));
        new Thread(clients::probeOnRequest).start();
        streams.start();

        ObjectMapper json = new ObjectMapper();
        Path file = Path.of(arguments[0]);
        Path draft = Path.of(arguments[0] + ".draft");
        while (streams.state() != KafkaStreams.State.ERROR) {
            Files.write(draft, json.writeValueAsBytes(status(streams, standbys, restore)));
            Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
            Thread.sleep(STATUS_INTERVAL.toMillis());
        }
        Runtime.getRuntime().halt(1);
    }

    private static Map<String, Object> status(KafkaStreams streams, Standbys standbys, Restore restore) {
        boolean running = streams.state() == KafkaStreams.State.RUNNING;
        Set<Integer> active = new TreeSet<>();
        Map<Integer, Long> lags = new HashMap<>();
        for (ThreadMetadata thread : streams.metadataForLocalThreads()) {
            thread.activeTasks().forEach(task -> active.add(task.taskId().partition()));
            thread.standbyTasks().forEach(task -> lags.put(task.taskId().partition(), null));
        }
        lags.putAll(standbys.lags);
        return Map.of("running", running, "active", active, "standbys", lags, "restore", restore.status());
    }

    /** The stock clients, but for a way to start the probing rebalance before its timer does. */
    private static final class Clients implements KafkaClientSupplier {
        private final AtomicBoolean probe = new AtomicBoolean();

        void probeOnRequest() {
            BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            try {
                while (requests.readLine() != null) {
                    probe.set(true);
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        @Override
        public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
            return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()) {
                @Override
                public ConsumerRecords<byte[], byte[]> poll(Duration timeout) {
                    if (probe.getAndSet(false)) {
                        enforceRebalance("a probing rebalance, brought forward");
                    }
                    return super.poll(timeout);
                }
            };
        }

        @Override
        public Consumer<byte[], byte[]> getRestoreConsumer(Map<String, Object> config) {
            return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        }

        @Override
        public Consumer<byte[], byte[]> getGlobalConsumer(Map<String, Object> config) {
            return getRestoreConsumer(config);
        }

        @Override
        public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
            return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        }

        @Override
        public Admin getAdmin(Map<String, Object> config) {
            return Admin.create(config);
        }
    }

    /** Times from the start of the first partition's restore to the end of the last one's. */
    private static final class Restore implements StateRestoreListener {
        private Long started;
        private long nanoseconds;
        private long records;

        @Override
        public synchronized void onRestoreStart(TopicPartition partition, String store, long from, long to) {
            if (started == null) {
                started = System.nanoTime();
            }
        }

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long offset, long count) {}

        @Override
        public synchronized void onRestoreEnd(TopicPartition partition, String store, long count) {
            nanoseconds = started == null ? 0 : System.nanoTime() - started;
            records += count;
        }

        synchronized Map<String, Long> status() {
            return Map.of("nanoseconds", nanoseconds, "records", records);
        }
    }

    /** Lags by partition, learnt without the requests that asking Kafka Streams for them would cost. */
    private static final class Standbys implements StandbyUpdateListener {
        final Map<Integer, Long> lags = new ConcurrentHashMap<>();

        @Override
        public void onUpdateStart(TopicPartition partition, String store, long offset) {}

        @Override
        public void onBatchLoaded(TopicPartition partition, String store, TaskId task, long offset, long count, long end) {
            lags.put(partition.partition(), Math.max(0, end - offset));
        }

        @Override
        public void onUpdateSuspended(TopicPartition partition, String store, long offset, long end, SuspendReason why) {
            lags.remove(partition.partition());
        }
    }
}
