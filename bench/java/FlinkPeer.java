import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs one Flink SQL job after another, each on a cluster inside this JVM. A line on standard input
 * starts one, with the path of a script that ends in an {@code INSERT}. The next line stops it.
 */
public final class FlinkPeer {
    private static final Pattern SETTING = Pattern.compile("(?m)^SET '(.*)' = '(.*)';$");

    private FlinkPeer() {}

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> halt(error));
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        int run = 0;
        for (String order = orders.readLine(); order != null; order = orders.readLine()) {
            run++;
            JobClient job = submit(Files.readString(Path.of(order)));
            AtomicBoolean stopping = new AtomicBoolean();
            CompletableFuture<?> ended = job.getJobExecutionResult().handle((result, error) -> {
                if (!stopping.get()) {
                    halt(error);
                }
                return result;
            });
            while (job.getJobStatus().get() != JobStatus.RUNNING) {
                Thread.sleep(20);
            }
            System.out.println("run " + run + " has started");
            orders.readLine();
            stopping.set(true);
            job.cancel();
            ended.get();
            System.out.println("run " + run + " has stopped");
        }
    }

    private static JobClient submit(String script) {
        Configuration settings = new Configuration();
        Matcher setting = SETTING.matcher(script);
        while (setting.find()) {
            settings.setString(setting.group(1), setting.group(2));
        }
        TableEnvironment tables = TableEnvironment.create(settings);
        TableResult last = null;
        for (String statement : setting.replaceAll("").split(";\n")) {
            last = tables.executeSql(statement);
        }
        return last.getJobClient().orElseThrow();
    }

    /** The benchmark shows only the end of the log, so the first cause comes last. */
    private static void halt(Throwable error) {
        for (Throwable cause = error; cause != null; cause = cause.getCause()) {
            System.err.println(cause);
        }
        Runtime.getRuntime().halt(1);
    }
}
