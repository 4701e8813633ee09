import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.api.common.eventtime.BoundedOutOfOrdernessWatermarks;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;

/**
 * Runs a streaming query over the table {@code events}, and prints the first column of each result.
 * Its arguments are a file with the query, a file with lines of {@code id,card,amount,time}, and
 * how many milliseconds those may be out of order.
 */
public final class FlinkMatches {
    private FlinkMatches() {}

    public static void main(String[] arguments) throws Exception {
        List<Row> rows = new ArrayList<>();
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            rows.add(Row.of(Arrays.stream(line.split(",")).map(Long::valueOf).toArray()));
        }
        Configuration settings = new Configuration();
        for (String address : List.of("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
            settings.setString(address, "127.0.0.1");
        }
        settings.setString("table.local-time-zone", "UTC");
        StreamExecutionEnvironment streams = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        Duration disorder = Duration.ofMillis(Long.parseLong(arguments[2]));
        WatermarkStrategy<Row> watermarks = WatermarkStrategy.<Row>forGenerator(context -> new Prompt(disorder))
                .withTimestampAssigner((row, earlier) -> row.<Long>getFieldAs(3));
        String[] columns = {"id", "card", "amount", "millis"};
        var type = Types.ROW_NAMED(columns, Types.LONG, Types.LONG, Types.LONG, Types.LONG);
        Schema schema = Schema.newBuilder()
                .columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime")
                .watermark("ts", "SOURCE_WATERMARK()")
                .build();
        StreamTableEnvironment tables = StreamTableEnvironment.create(streams);
        var events = streams.fromData(rows, type).assignTimestampsAndWatermarks(watermarks);
        tables.createTemporaryView("events", events, schema);
        CloseableIterator<Row> results = tables.executeSql(Files.readString(Path.of(arguments[0]))).collect();
        results.forEachRemaining(row -> System.out.println(row.getField(0)));
    }

    /** Sends a watermark after every row. By the clock, all input would come before the first. */
    private static final class Prompt extends BoundedOutOfOrdernessWatermarks<Row> {
        Prompt(Duration disorder) {
            super(disorder);
        }

        @Override
        public void onEvent(Row row, long timestamp, WatermarkOutput output) {
            super.onEvent(row, timestamp, output);
            onPeriodicEmit(output);
        }
    }
}
