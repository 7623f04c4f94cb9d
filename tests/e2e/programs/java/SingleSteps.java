package demo;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs each scene that is named until it is compiled, and then once more, an instruction at a time.
 * Methods whose names start with "slow" are meant to stay in the interpreter.
 */
public final class SingleSteps {
    static final class Failure extends RuntimeException {
        Failure() {
            super(null, null, false, false);
        }
    }

    interface Shape {
        int sides();
    }

    static class Line implements Shape {
        public int sides() {
            return 1;
        }
    }

    static final class Angle extends Line {
        public int sides() {
            return 2;
        }
    }

    static final class Triangle extends Line {
        public int sides() {
            return 3;
        }
    }

    static final List<String> SCENES =
            Arrays.asList("exceptions", "calls", "helpers", "surprises", "handles", "outdated", "safepoint");
    static final Failure FAILURE = new Failure();
    static final Line[] LINES = {new Line(), new Angle(), new Triangle()};
    static final Object[] FROM = {"a", FAILURE}, TO = new java.io.Serializable[2];
    static final long[] NUMBERS = new long[4];
    static final int[] COUNTS = {};
    static String text = "needle in a haystack", word = "hay";
    static Object kept;
    static int sink;

    static native void setStepping(boolean isOn);

    static native void noteCaller();

    static native void raiseInC(Throwable failure);

    static void decoy() {
        noteCaller();
    }

    static void raise() {
        throw FAILURE;
    }

    static void pass() {
        raise();
    }

    static void slowPass() {
        pass();
    }

    static synchronized void lockedPass() {
        slowPass();
    }

    static void exceptions() {
        try {
            lockedPass();
        } catch (Failure e) {
            sink++;
        }
        try {
            raiseInC(FAILURE);
        } catch (Failure e) {
            sink++;
        }
    }

    static long sum(int a, int b, int c, int d, int e, int f, long g, double h) {
        return a + b + c + d + e + f + g + (long) h;
    }

    static synchronized long slowSum(int a, int b, int c, int d, int e, int f, long g, double h) {
        long local = sum(a, b, c, d, e, f, g, h);
        return local + (long) Math.sqrt(h);
    }

    static void calls() {
        sink += slowSum(1, 2, 3, 4, 5, 6, 7, 8);
        for (Line line : LINES) sink += line.sides() + ((Shape) line).sides();
    }

    static void slowNative() {
        sink += Thread.holdsLock(LINES) ? 1 : 0;
    }

    static void helpers() {
        System.arraycopy(FROM, 0, TO, 0, FROM.length);
        System.arraycopy(NUMBERS, 0, NUMBERS, 1, 1 + (sink & 1));
        kept = new int[1][sink & 1][1];
        TO[0] = FROM[sink & 1];
        sink += (int) Math.log(sink);
        sink += text.indexOf(word) + text.compareTo(word);
        slowNative();
    }

    static int length(int[] numbers) {
        return numbers.length;
    }

    static void unforeseen() {
        sink++;
    }

    // The compiler has seen neither the call nor the null.
    static void surprises(boolean isLast) {
        if (isLast) unforeseen();
        try {
            sink += length(isLast ? null : new int[0]);
        } catch (NullPointerException e) {
            sink++;
        }
    }

    static MethodHandle handle = find("length");

    static MethodHandle find(String name) {
        try {
            MethodType type = MethodType.methodType(int.class, int[].class);
            return MethodHandles.lookup().findStatic(SingleSteps.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void handles() throws Throwable {
        sink += (int) handle.invokeExact(COUNTS); // calls length()
    }

    static class Only {
        void work() {}
    }

    static final class Second extends Only {
        void work() {}
    }

    static Only only = new Only();

    static void slowLoad() throws Exception {
        setStepping(false);
        Class.forName("demo.SingleSteps$Second");
        setStepping(true);
    }

    static void maybeLoad(boolean isLast) throws Exception {
        if (isLast) slowLoad();
    }

    // It was compiled on the assumption that there is no second class.
    static void outdated(boolean isLast) throws Exception {
        maybeLoad(isLast);
        only.work();
    }

    static volatile boolean isSpinning;
    static volatile int spins;

    static void spin() {
        while (isSpinning) spins++;
    }

    // Another thread stops this one at a safepoint.
    static void slowDisturb(Thread target) {
        isSpinning = true;
        new Thread(() -> {
            while (spins < 5) LockSupport.parkNanos(1000000);
            target.getStackTrace();
            isSpinning = false;
        }).start();
    }

    static void slowPlay(String scene, boolean isLast) throws Throwable {
        int number = SCENES.indexOf(scene);
        if (scene.equals("safepoint") && isLast) slowDisturb(Thread.currentThread());
        setStepping(isLast);
        switch (number) {
            case 0: exceptions(); break;
            case 1: calls(); break;
            case 2: helpers(); break;
            case 3: surprises(isLast); break;
            case 4: handles(); break;
            case 5: outdated(isLast); break;
            default: spin(); break;
        }
        setStepping(false);
    }

    static void slowRun(String[] scenes) {
        try {
            for (String scene : scenes) {
                for (int left = 3000; left >= 0; left--) {
                    decoy();
                    slowPlay(scene, left == 0);
                }
            }
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    public static void main(String[] scenes) throws Exception {
        Thread thread = new Thread(() -> slowRun(scenes));
        thread.start();
        thread.join();
    }
}
