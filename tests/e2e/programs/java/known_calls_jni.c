// The native side of KnownCalls.java and Paused.java.
#include <jni.h>
#include <stdint.h>
#include <string.h>

extern char *gHotSpotVMStructs;
extern uint64_t gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryFieldNameOffset,
    gHotSpotVMStructEntryAddressOffset;

__attribute__((noipa)) static jlong spin_in_c(jlong rounds)
{
    volatile jlong count = 0;
    while (count < rounds)
        count++;
    return count;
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
