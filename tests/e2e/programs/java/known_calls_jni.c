// The native side of KnownCalls.java and Paused.java.
#include <jni.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

extern char *gHotSpotVMStructs;
extern uint64_t gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryFieldNameOffset,
    gHotSpotVMStructEntryAddressOffset;

__attribute__((noipa)) static jlong spin_in_c(jlong rounds)
{
    unsigned long x = rounds;
    for (jlong i = 0; i < rounds; i++)
        x = x * 6364136223846793005UL + (x >> 7);
    return x;
}

static int64_t thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds);
JNIEXPORT void Java_demo_Paused_claimVersion(JNIEnv *jni, jclass class, jint major);

// Calls Java again, and then works for as long as that took, so that both show on any CPU.
JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds)
{
    jmethodID method = (*jni)->GetStaticMethodID(jni, class, "calledBack", "(J)J");
    int64_t start = thread_time();
    jlong result = (*jni)->CallStaticLongMethod(jni, class, method, rounds);
    for (int64_t end = 2 * thread_time() - start; thread_time() < end;)
        result ^= spin_in_c(rounds);
    return result;
}

// Makes this JVM look like another release.
JNIEXPORT void Java_demo_Paused_claimVersion(JNIEnv *jni, jclass class, jint major)
{
    char *row = gHotSpotVMStructs;
    while (strcmp(*(char **)(row + gHotSpotVMStructEntryFieldNameOffset), "_vm_major_version") != 0)
        row += gHotSpotVMStructEntryArrayStride;
    **(int **)(row + gHotSpotVMStructEntryAddressOffset) = major;
}
