package demo;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.stream.IntStream;

/** Spends its time in a method that the JIT inlines through a stream's lambda, without a trace. */
public final class Streams {
    static volatile long sink;

    static long hot(long x) {
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L % 1000000007;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL % 998244353;
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L % 1000000007;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL % 998244353;
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L % 1000000007;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL % 998244353;
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L % 1000000007;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL % 998244353;
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L % 1000000007;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL % 998244353;
        return x;
    }

    static void sum() {
        sink = IntStream.range(0, 5000).mapToLong(i -> hot(i)).sum();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 200; i++) sum();
        Thread.sleep(300); // until profd has seen the last collection
        Thread thread = new Thread(() -> {
            while (!Thread.interrupted()) sum();
        }, "sum");
        thread.start();
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        while (threads.getThreadCpuTime(thread.getId()) < 400000000) Thread.sleep(10);
        thread.interrupt();
        thread.join();
    }
}
