import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** The functions that Nexmark's queries need and Flink SQL lacks. They take Flink's own text, unconverted. */
public final class FlinkFunctions {
    private FlinkFunctions() {}

    /** How often a text has the first byte of another. */
    public static final class CountByte extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public long eval(@DataTypeHint("STRING") StringData text, @DataTypeHint("STRING") StringData letter) {
            byte wanted = letter.toBytes()[0];
            long count = 0;
            for (byte found : text.toBytes()) {
                count += found == wanted ? 1 : 0;
            }
            return count;
        }
    }

    /**
     * A key's JSON text in the topic of labels, which the first call reads into memory. The Kafka connector
     * cannot serve a lookup join, and a regular join would shuffle and store every bid.
     */
    public static final class LookUp extends ScalarFunction {
        private static final long serialVersionUID = 1;

        private String brokers;
        private String topic;
        private transient Map<Integer, StringData> labels;

        @Override
        public void open(FunctionContext context) {
            brokers = context.getJobParameter("brokers", null);
            topic = context.getJobParameter("prefix", null) + "labels";
        }

        public @DataTypeHint("STRING") StringData eval(Integer key) {
            if (labels == null) {
                labels = read();
            }
            return labels.get(key);
        }

        private Map<Integer, StringData> read() {
            Map<Integer, StringData> rows = new HashMap<>();
            Map<String, Object> settings = Map.of(
                    "bootstrap.servers", brokers, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
            try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
                List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                        .map(partition -> new TopicPartition(topic, partition.partition()))
                        .toList();
                consumer.assign(partitions);
                Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
                while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        String unquoted = record.value().substring(1, record.value().length() - 1);
                        rows.put(Integer.valueOf(record.key()), StringData.fromString(unquoted));
                    }
                }
            }
            return rows;
        }
    }
}
