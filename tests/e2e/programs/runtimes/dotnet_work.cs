// Call chains that the tests know. The arguments are the seconds for each piece of work, and their names.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

public class Cart
{
    static long last;

    public class Line
    {
        [MethodImpl(NoInlining)]
        public static long Price(long n)
        {
            for (int i = 0; i < 50; i++) n = n * 31 + i; // line: Price
            return n;
        }
    }

    [MethodImpl(NoInlining)]
    public static long Total(long n)
    {
        n += 3;
        last = Line.Price(n); // line: Total
        return last + 1;
    }
}

public struct Item : IComparable<Item>
{
    public int Key;

    [MethodImpl(NoInlining)]
    public int CompareTo(Item other) => Key.CompareTo(other.Key);
}

public static unsafe class Program
{
    static double seconds;
    static long sink;

    [DllImport("libc")]
    static extern long clock();

    // In milliseconds of CPU time, so that a busy machine gives as many samples.
    static long Now() => clock() / 1000;

    static long Deadline() => Now() + (long)(1000 * seconds);

    // Its loop is replaced while it runs, and its callees move up through the tiers.
    public static void Calls()
    {
        for (long end = Deadline(); Now() < end;)
            for (int i = 0; i < 10000; i++)
                sink += Cart.Total(i);
    }

    public static void Generics()
    {
        var random = new Random(1);
        for (long end = Deadline(); Now() < end;)
            Enumerable.Range(0, 5000).Select(i => new Item { Key = random.Next() }).ToList().Sort();
    }

    [DllImport("libc")]
    static extern void qsort(int* items, nint count, nint size, delegate* unmanaged[Cdecl]<int*, int*, int> compare);

    [UnmanagedCallersOnly(CallConvs = new[] { typeof(CallConvCdecl) })]
    static int Compare(int* a, int* b) => (int)(Cart.Total(*a) % 9 - Cart.Total(*b) % 9);

    public static void Callbacks()
    {
        int* items = stackalloc int[1000];
        for (long end = Deadline(); Now() < end;)
        {
            for (int i = 0; i < 1000; i++) items[i] = i;
            qsort(items, 1000, sizeof(int), &Compare);
        }
    }

    [MethodImpl(NoInlining)]
    static void Fail() => throw new InvalidOperationException();

    public static void Handlers()
    {
        for (long end = Deadline(); Now() < end;)
        {
            try { Fail(); }
            catch (InvalidOperationException) { for (int i = 0; i < 1000; i++) sink += Cart.Total(i); }
            finally { for (int i = 0; i < 1000; i++) sink += Cart.Line.Price(i); }
        }
    }

    public static void Threads()
    {
        var thread = new Thread(Calls);
        thread.Start();
        thread.Join();
    }

    public static void Sleeps()
    {
        for (int i = 0; i < 200 * seconds; i++) Thread.Sleep(5);
    }

    // The code of Red and Blue is the same, and takes turns at one address. Only the callers differ.
    [MethodImpl(NoInlining)]
    static void RunRed(Func<long, long> work, int milliseconds) => sink += Repeat(work, milliseconds) + 1;

    [MethodImpl(NoInlining)]
    static void RunBlue(Func<long, long> work, int milliseconds) => sink += Repeat(work, milliseconds) + 2;

    [MethodImpl(NoInlining)]
    static long Repeat(Func<long, long> work, int milliseconds)
    {
        long sum = 0;
        for (long end = Now() + milliseconds; Now() < end;)
            for (int i = 0; i < 1000; i++) sum += work(i);
        return sum;
    }

    static Func<long, long> Emit(string name)
    {
        var method = new DynamicMethod(name, typeof(long), new[] { typeof(long) }, true);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Call, typeof(Cart).GetMethod("Total"));
        code.Emit(OpCodes.Neg);
        code.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<long, long>>();
    }

    [MethodImpl(NoInlining)]
    static void RunOnce(Func<string, Func<long, long>> make, bool isRed, int milliseconds)
    {
        if (isRed) RunRed(make("Red"), milliseconds);
        else RunBlue(make("Blue"), milliseconds);
    }

    // Some live for less than the time between two reads of the process, and some for longer.
    static void TakeTurns(Func<string, Func<long, long>> make)
    {
        long end = Deadline();
        for (int turn = 0; Now() < end; turn++)
        {
            RunOnce(make, turn % 2 == 0, turn % 15 == 14 ? 700 : 30);
            for (int i = 0; i < 4; i++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }

    public static void Dynamic() => TakeTurns(Emit);

    // Another method keeps their heap from being freed with them.
    public static void Crowded()
    {
        var lasting = Emit("Lasting");
        lasting(1);
        TakeTurns(Emit);
        GC.KeepAlive(lasting);
    }

#if !TRIMMED // Libraries that are trimmed lack what these call.
    // Its time goes to methods that come compiled with the runtime.
    public static void Library()
    {
        for (long end = Deadline(); Now() < end;)
            sink += System.Numerics.BigInteger.Pow(7, 90000).GetBitLength();
    }

    static void PrintCallers(object sender, EventArgs arguments)
    {
        foreach (var frame in new StackTrace(1, true).GetFrames().Where(f => f.GetFileName() != null))
            Console.WriteLine($"{frame.GetMethod().Name} {frame.GetFileName()} {frame.GetFileLineNumber()}");
        Calls();
    }

    // Is called back by a library that has both compiled code and a PDB.
    public static void Traced()
    {
        var library = Assembly.LoadFrom(Environment.GetEnvironmentVariable("DOTNET_WORK_LIBRARY"));
        var type = library.GetTypes().First(each => each.Name == "MulticastDelegateUtilities");
        var invoke = type.GetMethods().First(each => each.GetParameters().Length == 4);
        invoke.Invoke(null, new object[] { new EventHandler(PrintCallers), type, EventArgs.Empty, "work" });
    }

    static Func<long, long> Load(string name)
    {
        var context = new AssemblyLoadContext(name, isCollectible: true);
        var plugin = context.LoadFromAssemblyPath(typeof(Program).Assembly.Location).GetType("Shop.Plugin");
        context.Unload();
        return plugin.GetMethod(name).CreateDelegate<Func<long, long>>();
    }

    public static void Collectible() => TakeTurns(Load);
#endif

    static void Main(string[] arguments)
    {
        seconds = double.Parse(arguments[0]);
        foreach (var name in arguments[1..])
            typeof(Program).GetMethod(name).CreateDelegate<Action>()();
        // The last samples are read while the process lives.
        Thread.Sleep(300);
    }
}

public static class Plugin
{
    public static long Red(long n) => -Cart.Total(n);

    public static long Blue(long n) => -Cart.Total(n);
}
