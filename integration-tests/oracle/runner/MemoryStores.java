package oracle;

import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.*;
import org.apache.kafka.streams.state.internals.InMemoryWindowBytesStoreSupplier;
import org.apache.kafka.streams.state.internals.InMemoryWindowStore;

/**
 * Stores in memory, which answer as the default ones on RocksDB do and are many times quicker. Left alone, a join's
 * window store in memory would let a null value move its clock.
 */
public final class MemoryStores extends BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers {
    public MemoryStores() {}

    @Override
    public WindowBytesStoreSupplier windowStore(DslWindowParams params) {
        if (!params.retainDuplicates()) {
            return super.windowStore(params);
        }
        long retention = params.retentionPeriod().toMillis();
        return new InMemoryWindowBytesStoreSupplier(params.name(), retention, params.windowSize().toMillis(), true) {
            @Override
            public WindowStore<Bytes, byte[]> get() {
                return new InMemoryWindowStore(name(), retention, windowSize(), true, metricsScope()) {
                    @Override
                    public void put(Bytes key, byte[] value, long timestamp) {
                        if (value != null) {
                            super.put(key, value, timestamp);
                        }
                    }
                };
            }
        };
    }
}
