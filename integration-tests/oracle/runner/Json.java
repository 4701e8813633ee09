package oracle;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.*;
import java.util.stream.Collectors;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** JSON values as maps, lists, texts and numbers. As in SQL, every field of null is null. */
public final class Json extends Serdes.WrapperSerde<Object> {
    static final ObjectMapper MAPPER = new ObjectMapper().enable(DeserializationFeature.USE_LONG_FOR_INTS);
    static final Serde<Object> JSON = new Json();

    public Json() {
        super((topic, value) -> write(value), (topic, bytes) -> read(bytes));
    }

    private static byte[] write(Object value) {
        try {
            return value == null ? null : MAPPER.writeValueAsBytes(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Object read(byte[] bytes) {
        try {
            return bytes == null ? null : MAPPER.readValue(bytes, Object.class);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static Object object(Object... namesAndValues) {
        Map<Object, Object> fields = new LinkedHashMap<>();
        for (int index = 0; index < namesAndValues.length; index += 2) {
            fields.put(namesAndValues[index], namesAndValues[index + 1]);
        }
        return fields;
    }

    static Object field(Object value, String name) {
        return value == null ? null : ((Map<?, ?>) value).get(name);
    }

    static String id(Object value) {
        return (String) field(value, "id");
    }

    static String ref(Object value) {
        return (String) field(value, "ref");
    }

    static Long n(Object value) {
        return (Long) field(value, "n");
    }

    static List<Object> tags(Object value) {
        return value == null ? List.of() : new ArrayList<>((List<?>) field(value, "tags"));
    }

    static boolean above(Object value, long limit) {
        return n(value) != null && n(value) > limit;
    }

    static Long plus(Long left, Long right) {
        return left == null || right == null ? null : left + right;
    }

    static String upper(Object text) {
        return text == null ? null : ((String) text).toUpperCase(Locale.ROOT);
    }

    /** Skips nulls. */
    static String concat(Object... parts) {
        return Arrays.stream(parts).filter(Objects::nonNull).map(Object::toString).collect(Collectors.joining());
    }
}
