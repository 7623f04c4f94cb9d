package demo;

import java.util.Arrays;

/** Runs another class's main method, and waits for a byte of input before and after. */
public final class Paused {
    static native void claimVersion(int major);

    static void pause() throws Exception {
        System.out.println("paused");
        System.in.read();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(System.getProperty("library"));
        if (Integer.getInteger("claim") != null) claimVersion(Integer.getInteger("claim"));
        Object rest = Arrays.copyOfRange(arguments, 1, arguments.length);
        pause();
        Class.forName(arguments[0]).getMethod("main", String[].class).invoke(null, rest);
        pause();
    }
}
