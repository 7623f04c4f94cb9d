package demo;

import java.util.ArrayList;
import java.util.List;

/**
 * Virtual threads that yield at the bottom of a recursion, and work there. Each
 * kind of job has methods and a depth of its own, so frames of another thread or time would show.
 */
public final class Virtual {
    static final Object LOCK = new Object();
    static volatile long sink;
    static volatile Object garbage;
    static volatile boolean isDone;

    static void spin(int rounds) {
        for (int i = 0; i < rounds; i++) sink += i;
    }

    static void shallowBottom() {
        Thread.yield();
        spin(3000);
        garbage = new byte[8192];
    }

    static void shallow(int depth, long a, long b, long c, long d, long e, long f, long g) {
        if (depth == 1) shallowBottom();
        else shallow(depth - 1, b, c, d, e, f, g, a);
        sink += a;
    }

    static void deepBottom() {
        Thread.yield();
        spin(20000);
    }

    static void deep(int depth) {
        if (depth == 1) deepBottom();
        else deep(depth - 1);
        if (depth == 150) Thread.yield();
    }

    static void lockingBottom() {
        Thread.yield();
        synchronized (LOCK) {
            spin(3000);
        }
    }

    static void locking(int depth) {
        if (depth == 1) lockingBottom();
        else locking(depth - 1);
        sink++;
    }

    static void serve(int kind) {
        for (; !isDone; kind = (kind + 1) % 3) {
            if (kind == 0) shallow(20, 1, 2, 3, 4, 5, 6, 7);
            else if (kind == 1) deep(300);
            else locking(90);
        }
    }

    /** Once it is compiled, its stack is so small that it thaws whole. */
    static void brief() {
        for (int i = 0; i < 5; i++) {
            Thread.yield();
            spin(1000);
        }
    }

    public static void main(String[] arguments) throws Exception {
        var system = (com.sun.management.OperatingSystemMXBean)
                java.lang.management.ManagementFactory.getOperatingSystemMXBean();
        long length = Long.parseLong(arguments[0]) * 1000000;
        List<Thread> threads = new ArrayList<>();
        for (long end = system.getProcessCpuTime() + length / 2; system.getProcessCpuTime() < end;) {
            for (int i = 0; i < 200; i++) threads.add(Thread.startVirtualThread(Virtual::brief));
            for (Thread thread : threads) thread.join();
            threads.clear();
        }
        long end = system.getProcessCpuTime() + length;
        for (int i = 0; i < 9; i++) {
            int kind = i % 3;
            threads.add(Thread.startVirtualThread(() -> serve(kind)));
        }
        while (system.getProcessCpuTime() < end) Thread.sleep(10);
        isDone = true;
        for (Thread thread : threads) thread.join();
        Thread.sleep(300); // until profd has read the last methods
    }
}
