// The name of the Deployment, StatefulSet, DaemonSet, Job or CronJob that a pod belongs to. Only
// the API server knows the owner, so this undoes what the controllers add to a pod's name. Each
// function gives a string to free.
#pragma once

char *workload_of_pod(const char *pod);
// A static pod's name ends with that of its node.
char *workload_of_static_pod(const char *pod, const char *node);
// NULL unless the name holds that index of a Job.
char *workload_of_indexed_pod(const char *pod, const char *index);
