import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import javax.tools.ToolProvider;

/** Has javac compile a part of java.base again and again. Usage: Compile DIRECTORY SECONDS */
public final class Compile {
    public static void main(String[] arguments) throws Exception {
        long end = System.nanoTime() + Long.parseLong(arguments[1]) * 1000000000;
        var flags = new ArrayList<>(List.of("-nowarn", "-Xlint:none", "-d", arguments[0] + ".out"));
        flags.addAll(List.of("--patch-module", "java.base=" + arguments[0]));
        try (var files = Files.list(Path.of(arguments[0], "java/util"))) {
            files.forEach(file -> flags.add(file.toString()));
        }
        var notes = java.io.OutputStream.nullOutputStream();
        while (System.nanoTime() < end) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, notes, flags.toArray(String[]::new)) != 0)
                throw new IllegalStateException("javac failed");
        }
    }
}
