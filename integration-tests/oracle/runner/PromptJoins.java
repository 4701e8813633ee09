package oracle;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;

/**
 * The rule {@code unmatchedLeaveWhenDue}.
 *
 * <p>A stream-stream join often skips its scan for unmatched records that are due, and no setting prevents that. This
 * wrapper has the join run its own scan before every record. What is due, and in which order, is still its decision.
 */
public final class PromptJoins implements ProcessorWrapper {
    private static final String INTERNALS = "org.apache.kafka.streams.kstream.internals.";

    public PromptJoins() {}

    @Override
    public <KIn, VIn, KOut, VOut> WrappedProcessorSupplier<KIn, VIn, KOut, VOut> wrapProcessorSupplier(
        String name, ProcessorSupplier<KIn, VIn, KOut, VOut> supplier
    ) {
        if (!supplier.getClass().getSuperclass().getName().equals(INTERNALS + "KStreamKStreamJoin")) {
            return ProcessorWrapper.asWrapped(supplier);
        }
        return new WrappedProcessorSupplier<>() {
            @Override
            public Set<StoreBuilder<?>> stores() {
                return supplier.stores();
            }

            @Override
            public Processor<KIn, VIn, KOut, VOut> get() {
                return new Prompt<>(supplier.get());
            }
        };
    }

    @Override
    public <KIn, VIn, VOut> WrappedFixedKeyProcessorSupplier<KIn, VIn, VOut> wrapFixedKeyProcessorSupplier(
        String name, FixedKeyProcessorSupplier<KIn, VIn, VOut> supplier
    ) {
        return ProcessorWrapper.asWrappedFixedKey(supplier);
    }

    private record Prompt<KIn, VIn, KOut, VOut>(Processor<KIn, VIn, KOut, VOut> join)
        implements Processor<KIn, VIn, KOut, VOut> {

        @Override
        public void init(ProcessorContext<KOut, VOut> context) {
            join.init(context);
        }

        @Override
        public void process(Record<KIn, VIn> record) {
            try {
                scan(record);
            } catch (ReflectiveOperationException error) {
                throw new IllegalStateException("cannot run the join's scan", error);
            }
            join.process(record);
        }

        @Override
        public void close() {
            join.close();
        }

        private void scan(Record<KIn, VIn> record) throws ReflectiveOperationException {
            Class<?> type = join.getClass().getSuperclass();
            Optional<?> unmatched = (Optional<?>) field(type, "outerJoinStore").get(join);
            if (unmatched.isEmpty()) {
                return;
            }
            Object clock = field(type, "sharedTimeTracker").get(join);
            Field now = field(clock.getClass(), "streamTime");
            now.setLong(clock, Math.max(now.getLong(clock), record.timestamp()));
            field(clock.getClass(), "minTime").setLong(clock, Long.MIN_VALUE / 2);
            Method scan = type.getDeclaredMethod("emitNonJoinedOuterRecords", KeyValueStore.class, Record.class);
            scan.setAccessible(true);
            scan.invoke(join, unmatched.get(), record);
        }

        private static Field field(Class<?> type, String name) throws NoSuchFieldException {
            Field field = type.getDeclaredField(name);
            field.setAccessible(true);
            return field;
        }
    }
}
