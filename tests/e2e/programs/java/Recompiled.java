package demo;

/**
 * Has one hot method compiled again and again: each phase loads a class that breaks what the
 * compiler had assumed. Method withNAME runs only the code of class NAME.
 */
public final class Recompiled {
    static volatile long sink;

    abstract static class Shape {
        abstract long spin(long x);
    }

    static final class First extends Shape {
        long spin(long x) {
            for (long i = 0; i < 300; i++) x = x * 31 + (x >>> 7);
            return x;
        }
    }

    static final class Second extends Shape {
        long spin(long x) {
            for (long i = 0; i < 300; i++) x = x * 37 + (x >>> 7);
            return x;
        }
    }

    static final class Third extends Shape {
        long spin(long x) {
            for (long i = 0; i < 300; i++) x = x * 41 + (x >>> 7);
            return x;
        }
    }

    static final class Fourth extends Shape {
        long spin(long x) {
            for (long i = 0; i < 300; i++) x = x * 43 + (x >>> 7);
            return x;
        }
    }

    // By name, so that the verifier does not load it early.
    static Shape load(String name) throws Exception {
        return (Shape) Class.forName("demo.Recompiled$" + name).getDeclaredConstructor().newInstance();
    }

    static void hot(Shape shape) {
        for (int i = 0; i < 20; i++) sink = shape.spin(sink);
    }

    static void repeat(Shape shape) {
        for (int i = 0; i < 20000; i++) hot(shape);
    }

    static void withFirst() throws Exception {
        repeat(load("First"));
    }

    static void withSecond() throws Exception {
        repeat(load("Second"));
    }

    static void withThird() throws Exception {
        repeat(load("Third"));
    }

    static void withFourth() throws Exception {
        repeat(load("Fourth"));
    }

    // Code that is first seen after a collection has no name, so the profiler gets time to look.
    static void collect() throws Exception {
        Thread.sleep(600);
        System.gc();
    }

    public static void main(String[] arguments) throws Exception {
        withFirst();
        collect();
        withSecond();
        collect();
        withThird();
        collect();
        withFourth();
    }
}
