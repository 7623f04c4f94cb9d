import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;

/** Has C's qsort call Java, through the foreign function interface of version 22 and later. */
public final class Foreign {
    static volatile long sink;

    static int compare(MemorySegment a, MemorySegment b) {
        for (int i = 0; i < 1000; i++) sink++;
        return 0;
    }

    static void sort() throws Throwable {
        Linker linker = Linker.nativeLinker();
        var qsort = linker.downcallHandle(
                linker.defaultLookup().find("qsort").orElseThrow(),
                FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS));
        var type = FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS);
        var method = MethodHandles.lookup().findStatic(Foreign.class, "compare", type.toMethodType());
        MemorySegment comparison = linker.upcallStub(method, type, Arena.global());
        MemorySegment numbers = Arena.global().allocate(JAVA_INT, 100);
        for (int i = 0; i < 300; i++) qsort.invokeExact(numbers, 100L, 4L, comparison);
    }

    public static void main(String[] arguments) throws Throwable {
        sort();
        Thread.sleep(500); // for profd to read the last of its code
    }
}
