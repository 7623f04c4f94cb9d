/** Works for SECONDS, and prints the CPU time that its function took. */
public class ShortJob {
    static long sink;

    static void ownFunction(long nanoseconds) {
        for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end; )
            for (int i = 0; i < 100_000; i++)
                sink = sink * 31 + i;
    }

    // The management classes take longer to load than the JVM takes to start.
    static long cpuNanoseconds() throws Exception {
        try (var in = new java.io.FileInputStream("/proc/thread-self/schedstat")) {
            return Long.parseLong(new String(in.readAllBytes()).split(" ")[0]);
        }
    }

    public static void main(String[] arguments) throws Exception {
        long start = cpuNanoseconds();
        ownFunction(Long.parseLong(arguments[0]) * 1_000_000_000);
        System.out.println((cpuNanoseconds() - start) / 1e9);
    }
}
