// For each line of input: counts words in some documents, and answers with a line.
import java.util.Arrays;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Service {
    static String render(int count) {
        return IntStream.range(0, count)
            .mapToObj(id -> String.format("item%d", id * 7919 % 1000))
            .collect(Collectors.joining(", "));
    }

    static int handle(String text) {
        return Arrays.stream(text.split(",\\s*"))
            .collect(Collectors.groupingBy(word -> word, TreeMap::new, Collectors.counting()))
            .size();
    }

    public static void main(String[] arguments) {
        for (Scanner input = new Scanner(System.in); input.hasNextInt();)
            System.out.println(IntStream.range(0, input.nextInt()).map(i -> handle(render(3000))).sum());
    }
}
