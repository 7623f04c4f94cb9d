// A mostly idle pool, in which one job holds a lock that another wants.
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.ReentrantLock;

public class Pool {
    static final ReentrantLock lock = new ReentrantLock();

    static void wantLock() {
        lock.lock();
        lock.unlock();
    }

    static void holdLock(ThreadPoolExecutor pool) throws Exception {
        lock.lock();
        Future<?> wanting = pool.submit(Pool::wantLock);
        Thread.sleep(50);
        lock.unlock();
        wanting.get();
    }

    public static void main(String[] arguments) throws Exception {
        ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(32);
        pool.prestartAllCoreThreads();
        holdLock(pool);
        System.out.println("ready");
        for (;;)
            holdLock(pool);
    }
}
