package demo;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** Runs each job that is named for so many milliseconds of CPU time, in a thread of its name. */
public final class KnownCalls {
    static volatile long sink;
    static volatile boolean isDone;

    static long spin(long rounds) {
        long x = rounds;
        for (long i = 0; i < rounds; i++) x = x * 6364136223846793005L + (x >>> 7);
        return x;
    }

    static long middle(long rounds) {
        return spin(rounds) + 1;
    }

    static void chain() {
        sink = middle(8000);
    }

    static void sixty() {
        sink = spin(60000);
    }

    static void thirty() {
        sink = spin(30000);
    }

    static void ten() {
        sink = spin(10000);
    }

    static void shares() {
        sixty();
        thirty();
        ten();
    }

    static long bottom() {
        return spin(1000000);
    }

    static long descend(int depth) {
        return depth == 0 ? bottom() : descend(depth - 1) + 1;
    }

    static native long inC(long rounds);

    static long calledBack(long rounds) {
        return spin(rounds);
    }

    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];

    static void copy() {
        System.arraycopy(FROM, 0, TO, 0, FROM.length - (int) (sink & 1));
    }

    // Calls that do next to nothing spend their time in prologues, epilogues and dispatch stubs.
    static final IntUnaryOperator[] STEPS = {x -> x + 1, x -> x ^ 5, x -> x * 3, x -> x - 7};

    static void dispatch() {
        int x = 0;
        for (int i = 0; i < 1000; i++) x = STEPS[i & 3].applyAsInt(x);
        sink = x;
    }

    static void fail(int depth) {
        if (depth == 0) throw new IllegalStateException();
        fail(depth - 1);
    }

    static void recover() {
        try {
            fail(5);
        } catch (IllegalStateException e) {
            sink++;
        }
    }

    static MethodHandle handle;

    static void indirect() throws Throwable {
        if (handle == null) {
            MethodType type = MethodType.methodType(long.class, long.class);
            handle = MethodHandles.lookup().findStatic(KnownCalls.class, "spin", type);
        }
        for (int i = 0; i < 100; i++) sink = (long) handle.invokeExact(3L);
    }

    static volatile Object garbage;

    static void allocate() {
        for (int i = 0; i < 100; i++) garbage = new long[1000 + i];
    }

    static void größe𝛑() {
        sink = spin(8000);
    }

    static void work(String job) throws Throwable {
        switch (job) {
            case "chain": chain(); break;
            case "shares": shares(); break;
            case "deep": sink = descend(1000); break;
            case "jni": sink = inC(20000); break;
            case "copy": copy(); break;
            case "dispatch": dispatch(); break;
            case "recover": recover(); break;
            case "indirect": indirect(); break;
            case "allocate": allocate(); break;
            case "unicode": größe𝛑(); break;
            default: throw new IllegalArgumentException(job);
        }
    }

    static final class Job extends Thread {
        Job(String name) {
            super(name);
        }

        @Override
        public void run() {
            try {
                while (!isDone) work(getName());
            } catch (Throwable e) {
                e.printStackTrace();
                System.exit(1);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long nanoseconds = Long.parseLong(arguments[0]) * 1000000;
        List<String> flags = ManagementFactory.getRuntimeMXBean().getInputArguments();
        double version = Double.parseDouble(System.getProperty("java.specification.version"));
        boolean tellsWhen = version < 25 && !flags.contains("-XX:-UsePerfData");
        System.gc();
        // Samples are in doubt for the lag of the JVM's clock, or else until profd's next look.
        Thread.sleep(tellsWhen ? 50 : 500);
        for (int i = 1; i < arguments.length; i++) {
            Job job = new Job(arguments[i]);
            // Its collections would put the job before it in doubt.
            if (arguments[i].equals("allocate")) Thread.sleep(300);
            isDone = false;
            job.start();
            while (threads.getThreadCpuTime(job.getId()) < nanoseconds) Thread.sleep(10);
            isDone = true;
            job.join();
        }
    }
}
