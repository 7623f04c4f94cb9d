// The native side of KnownCalls.java and Paused.java.
#include <jni.h>
#include <stdint.h>
#include <string.h>

extern char *gHotSpotVMStructs;
extern uint64_t gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryFieldNameOffset,
    gHotSpotVMStructEntryAddressOffset;

__attribute__((noipa)) static jlong spin_in_c(jlong rounds)
{
    // Enough to show beside the same rounds in the interpreter, on any CPU.
    unsigned long x = rounds;
    for (jlong i = 0; i < 4 * rounds; i++)
        x = x * 6364136223846793005UL + (x >> 7);
    return x;
}

JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds);
JNIEXPORT void Java_demo_Paused_claimVersion(JNIEnv *jni, jclass class, jint major);

// Works a while, and then calls Java again.
JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds)
{
    jmethodID method = (*jni)->GetStaticMethodID(jni, class, "calledBack", "(J)J");
    return spin_in_c(rounds) + (*jni)->CallStaticLongMethod(jni, class, method, rounds);
}

// Makes this JVM look like another release.
JNIEXPORT void Java_demo_Paused_claimVersion(JNIEnv *jni, jclass class, jint major)
{
    char *row = gHotSpotVMStructs;
    while (strcmp(*(char **)(row + gHotSpotVMStructEntryFieldNameOffset), "_vm_major_version") != 0)
        row += gHotSpotVMStructEntryArrayStride;
    **(int **)(row + gHotSpotVMStructEntryAddressOffset) = major;
}
