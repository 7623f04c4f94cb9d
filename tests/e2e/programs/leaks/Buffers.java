// As leak.c, with memory that lies outside the collector's heap.
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

public class Buffers {
    static final int MIB = 1 << 20;
    static final List<ByteBuffer> kept = new ArrayList<>();
    static volatile ByteBuffer last;

    static void keep(int size, int total) {
        for (int i = 0; i < total / size; i++) kept.add(ByteBuffer.allocateDirect(size));
    }

    static void churn(int size, int total) {
        for (int i = 0; i < total / size; i++) last = ByteBuffer.allocateDirect(size);
    }

    public static void main(String[] arguments) throws Exception {
        int size = Integer.parseInt(arguments[0]), rounds = Integer.parseInt(arguments[1]);
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < rounds; i++) {
            keep(size, 200 * MIB / rounds);
            churn(size, 600 * MIB / rounds);
        }
        System.gc();
        System.out.println("done");
        System.in.read();
    }
}
