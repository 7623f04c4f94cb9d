// As leak.c.
import java.util.ArrayList;
import java.util.List;

public class Leak {
    static final int MIB = 1 << 20;
    static final List<byte[]> kept = new ArrayList<>();
    static volatile byte[] last;

    static void keep(int size, int total) {
        for (int i = 0; i < total / size; i++) kept.add(new byte[size]);
    }

    static void churn(int size, int total) {
        for (int i = 0; i < total / size; i++) last = new byte[size];
    }

    public static void main(String[] arguments) throws Exception {
        int size = Integer.parseInt(arguments[0]), rounds = Integer.parseInt(arguments[1]);
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < rounds; i++) {
            keep(size, 200 * MIB / rounds);
            churn(size, 600 * MIB / rounds);
        }
        System.out.println("done");
        System.in.read();
    }
}
