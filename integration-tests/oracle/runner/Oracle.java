package oracle;

import java.io.File;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.*;
import java.util.regex.Pattern;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.errors.StreamsException;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.RocksDBDslStoreSuppliers;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Runs jobs through Kafka Streams' test driver: {@code Oracle JOBS OUTPUTS STATE_FOLDER}. Each job gives a line.
 * If the library throws, a job's output ends with a record on the topic {@code crash}.
 *
 * <p>The twin of {@code joins/stream-table-left.yaml} is the method {@code Joins.streamTableLeft}.
 */
public final class Oracle {
    record Header(String name, byte[] value) {}

    /** {@code step} is the index of the input record that caused it. */
    record Message(int step, String topic, byte[] key, byte[] value, long timestamp, List<Header> headers) {}

    /** A {@code stock} job runs without the rules of {@link Differences}. */
    record Job(String topology, boolean stock, boolean rocksdb, List<Message> input) {}

    private static final String APPLICATION = "internal";

    private Oracle() {}

    public static void main(String[] arguments) throws Exception {
        Job[] jobs = Json.MAPPER.readValue(new File(arguments[0]), Job[].class);
        List<String> outputs = Arrays.stream(jobs).parallel().map(job -> {
            try {
                Path state = Files.createTempDirectory(Path.of(arguments[2]), "state");
                return Json.MAPPER.writeValueAsString(run(job, state));
            } catch (Exception error) {
                throw new IllegalStateException("the twin of " + job.topology() + " failed", error);
            }
        }).toList();
        Files.write(Path.of(arguments[1]), outputs);
    }

    private static List<Message> run(Job job, Path state) throws ReflectiveOperationException {
        Properties settings = settings(job, state);
        Differences rules = new Differences(!job.stock());
        StreamsBuilder builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(settings)));
        twin(job.topology()).invoke(null, new Twin(builder, rules));
        List<Message> output = new ArrayList<>();
        try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(settings), settings)) {
            for (Message message : job.input()) {
                RecordHeaders headers = new RecordHeaders();
                message.headers().forEach(header -> headers.add(header.name(), header.value()));
                Instant time = Instant.ofEpochMilli(message.timestamp());
                try {
                    driver.createInputTopic(message.topic(), new ByteArraySerializer(), new ByteArraySerializer())
                        .pipeInput(new TestRecord<>(message.key(), message.value(), headers, time));
                } catch (StreamsException crash) {
                    byte[] cause = Json.JSON.serializer().serialize("", String.valueOf(crash.getCause()));
                    output.add(new Message(message.step(), "crash", null, cause, message.timestamp(), List.of()));
                    break;
                }
                collect(driver, message.step(), output);
            }
        }
        return output;
    }

    private static Properties settings(Job job, Path state) {
        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, APPLICATION);
        // Required, but the test driver connects to nothing.
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:0");
        settings.put(StreamsConfig.STATE_DIR_CONFIG, state.toString());
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Json.class);
        settings.put(
            StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
            job.rocksdb() ? RocksDBDslStoreSuppliers.class : MemoryStores.class);
        if (!job.stock()) {
            settings.put(StreamsConfig.PROCESSOR_WRAPPER_CLASS_CONFIG, PromptJoins.class);
        }
        return settings;
    }

    private static Method twin(String topology) throws ReflectiveOperationException {
        String[] parts = topology.split("/");
        String group = Character.toUpperCase(parts[0].charAt(0)) + parts[0].substring(1);
        String method = Pattern.compile("-(.)").matcher(parts[1]).replaceAll(m -> Json.upper(m.group(1)));
        return Class.forName("oracle." + group).getDeclaredMethod(method, Twin.class);
    }

    private static void collect(TopologyTestDriver driver, int step, List<Message> output) {
        for (String topic : driver.producedTopicNames()) {
            if (topic.startsWith(APPLICATION + "-")) {
                continue;
            }
            var sink = driver.createOutputTopic(topic, new ByteArrayDeserializer(), new ByteArrayDeserializer());
            for (TestRecord<byte[], byte[]> record : sink.readRecordsToList()) {
                List<Header> headers = new ArrayList<>();
                record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
                output.add(new Message(step, topic, record.key(), record.value(), record.timestamp(), headers));
            }
        }
    }
}
