import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.kstream.SessionWindowedDeserializer;
import org.apache.kafka.streams.kstream.TimeWindowedDeserializer;
import org.apache.kafka.streams.kstream.Windowed;

/**
 * Prints the committed records of topics as JSON lines, each with the partition that Java's producer
 * picks for its key. Arguments: BROKERS SCRATCH_TOPIC TOPIC[:session|:WINDOW_MILLIS]...
 */
public class ReadTopics {
    public static void main(String[] args) throws Exception {
        var json = new ObjectMapper();
        var text = new StringDeserializer();
        var picked = new HashMap<String, Integer>();
        Map<String, Object> reading = Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed");
        Map<String, Object> writing = Map.of("bootstrap.servers", args[0]);
        try (var consumer = new KafkaConsumer<>(reading, new ByteArrayDeserializer(), text);
                var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            for (int index = 2; index < args.length; index++) {
                String[] topic = args[index].split(":");
                var partitions = consumer.partitionsFor(topic[0]).stream()
                        .map(info -> new TopicPartition(topic[0], info.partition()))
                        .toList();
                consumer.assign(partitions);
                consumer.seekToBeginning(partitions);
                var ends = consumer.endOffsets(partitions);
                while (partitions.stream().anyMatch(place -> consumer.position(place) < ends.get(place))) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        ObjectNode line = json.createObjectNode().put("topic", topic[0]);
                        String key = text.deserialize(topic[0], record.key());
                        if (topic.length > 1) {
                            Windowed<String> windowed = topic[1].equals("session")
                                    ? new SessionWindowedDeserializer<>(text).deserialize(topic[0], record.key())
                                    : new TimeWindowedDeserializer<>(text, Long.valueOf(topic[1]))
                                            .deserialize(topic[0], record.key());
                            key = windowed.key();
                            line.putObject("window")
                                    .put("start", windowed.window().start())
                                    .put("end", windowed.window().end());
                        }
                        if (!picked.containsKey(key)) {
                            picked.put(key, producer.send(new ProducerRecord<>(args[1], key, "")).get().partition());
                        }
                        line.put("key", key).put("partition", record.partition()).put("java_partition", picked.get(key));
                        line.set("value", record.value() == null ? null : json.readTree(record.value()));
                        System.out.println(line);
                    }
                }
            }
        }
    }
}
