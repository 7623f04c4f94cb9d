package demo;

import java.lang.reflect.Constructor;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Loads, runs and unloads classes that differ only in their names, so that each takes the memory of
 * the one before. Class PluginNNNN runs only in the thread of that name.
 */
public final class Churn {
    static final class Loader extends ClassLoader {
        Class<?> define(String template, String name) {
            byte[] bytes = template.replace("Plugin0000", name).getBytes(StandardCharsets.ISO_8859_1);
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static void runOnce(String template, String name, long milliseconds) throws Exception {
        Constructor<?> constructor = new Loader().define(template, name).getDeclaredConstructor(long.class);
        constructor.setAccessible(true);
        Thread thread = new Thread((Runnable) constructor.newInstance(milliseconds), name);
        thread.start();
        thread.join();
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(Churn.class.getResource("Plugin0000.class").toURI()));
        String template = new String(bytes, StandardCharsets.ISO_8859_1);
        for (int i = 1; i <= Integer.parseInt(arguments[0]); i++) {
            runOnce(template, "Plugin" + (1000 + i % Integer.getInteger("names", 9000)), Long.parseLong(arguments[1 + i % 2]));
            System.gc();
            System.gc();
        }
    }
}

final class Plugin0000 implements Runnable {
    static volatile long sink;
    final long milliseconds;

    Plugin0000(long milliseconds) {
        this.milliseconds = milliseconds;
    }

    static long spin(long x) {
        for (int i = 0; i < 500; i++) x = x * 6364136223846793005L + (x >>> 7);
        return x;
    }

    @Override
    public void run() {
        long end = System.nanoTime() + milliseconds * 1000000;
        while (System.nanoTime() < end) sink = spin(sink);
    }
}
