// The native side of KnownCalls.java: it works a while, and then calls Java again.
#include <jni.h>

__attribute__((noipa)) static jlong spin_in_c(jlong rounds)
{
    volatile jlong count = 0;
    while (count < rounds)
        count++;
    return count;
}

JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds);

JNIEXPORT jlong Java_demo_KnownCalls_inC(JNIEnv *jni, jclass class, jlong rounds)
{
    jmethodID method = (*jni)->GetStaticMethodID(jni, class, "calledBack", "(J)J");
    return spin_in_c(rounds) + (*jni)->CallStaticLongMethod(jni, class, method, rounds);
}
