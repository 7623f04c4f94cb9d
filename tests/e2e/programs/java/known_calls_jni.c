// The native side of KnownCalls.java and Paused.java.
#include <jni.h>
#include <stdint.h>
#include <string.h>

#include "../record/burn.h"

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

JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds);
JNIEXPORT void Java_demo_Paused_claimVersion(JNIEnv *jni, jclass class, jint major);

// Calls Java again, and then works for as long as that took, so that both show on any CPU.
JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds)
{
    jmethodID method = (*jni)->GetStaticMethodID(jni, class, "calledBack", "(J)J");
    int64_t start = now_us(CLOCK_THREAD_CPUTIME_ID);
    jlong result = (*jni)->CallStaticLongMethod(jni, class, method, rounds);
    int64_t end = 2 * now_us(CLOCK_THREAD_CPUTIME_ID) - start;
    while (now_us(CLOCK_THREAD_CPUTIME_ID) < end)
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
