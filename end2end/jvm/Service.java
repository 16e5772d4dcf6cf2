import com.sun.net.httpserver.HttpServer;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;

/** Keeps some MiB alive, makes garbage, and serves its own figures under the names that Micrometer gives them. */
public final class Service {
    private static final int PIECE_BYTES = 16 << 10;
    private static volatile byte[][] kept;
    private static volatile byte[] garbage;

    private Service() {}

    /** Takes the port and the MiB to keep. */
    public static void main(String[] arguments) throws Exception {
        kept = new byte[Integer.parseInt(arguments[1]) * (1 << 20) / PIECE_BYTES][PIECE_BYTES];
        System.gc();
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 0);
        server.createContext("/metrics", exchange -> {
            var body = metrics().getBytes(StandardCharsets.UTF_8);
            exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4");
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
        while (true) {
            garbage = new byte[PIECE_BYTES * 8];
            Thread.sleep(5);
        }
    }

    private static String metrics() {
        var text = new StringBuilder();
        for (var pool : ManagementFactory.getMemoryPoolMXBeans()) {
            var area = pool.getType() == MemoryType.HEAP ? "heap" : "nonheap";
            var labels = "{area=\"" + area + "\",id=\"" + pool.getName() + "\"} ";
            text.append("jvm_memory_used_bytes").append(labels).append(pool.getUsage().getUsed()).append('\n');
            text.append("jvm_memory_max_bytes").append(labels).append(pool.getUsage().getMax()).append('\n');
        }
        for (var collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            text.append("jvm_gc_pause_seconds_sum{gc=\"").append(collector.getName()).append("\"} ");
            text.append(collector.getCollectionTime() / 1000.0).append('\n');
        }
        return text.toString();
    }
}
