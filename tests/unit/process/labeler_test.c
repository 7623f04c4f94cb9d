#include "scratch.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "process/cgroup_path.h"
#include "process/labeler.h"
#include "process/workload.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "5f3c1a2b-0d4e-4f6a-8b7c-9d0e1f2a3b4c"
#define SLICE_UID "5f3c1a2b_0d4e_4f6a_8b7c_9d0e1f2a3b4c"

static void paths_give_unit_container_pod_and_service(UNUSED void **state)
{
    const char *const cases[][5] = {
        {"/", "", "", "", ""},
        {"/system.slice/nginx.service", "nginx.service", "", "", "nginx"},
        {"/system.slice/a.service/workers/b.service", "a.service", "", "", "a"},
        {"/system.slice/system-pg.slice/pg@15-main.service", "pg@15-main.service", "", "", "pg"},
        {"/system.slice/run-u17.service", "run-u17.service", "", "", ""},
        {"/system.slice/run-reports.service", "run-reports.service", "", "", "run-reports"},
        {"/system.slice/job-" UID ".service", "job-" UID ".service", "", "", "job"},
        {"/user.slice/user-1000.slice/session-42.scope", "session-42.scope", "", "", ""},
        {"/user.slice/user-7.slice/user@7.service/app.slice/x.service", "x.service", "", "", "x"},
        {"/user.slice/user-7.slice/user@7.service", "user@7.service", "", "", ""},
        {"/docker/" ID, "", ID, "", ""},
        {"/docker/" ID "/system.slice/cron.service", "", ID, "", ""},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, "", ""},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, "", ""},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", "", ""},
        {"/kubepods/burstable/pod" UID "/" ID, "", ID, UID, ""},
        {"/kubepods/pod" UID "/crio-" ID, "", ID, UID, ""},
        {"/kubepods.slice/kubepods-pod" SLICE_UID ".slice/cri-containerd-" ID ".scope",
         "cri-containerd-" ID ".scope", ID, UID, ""},
        {"/system.slice/containerd.service/kubepods-pod" SLICE_UID ".slice:cri-containerd:" ID,
         "containerd.service", ID, UID, ""},
        {"/lxc.payload.mail/system.slice/cron.service", "", "", "", "mail"},
        {"/lxc.payload.mail.service", "lxc.payload.mail.service", "", "", "mail.service"},
        {"/lxc.monitor.mail", "", "", "", ""},
        {"/lxc/101/ns/system.slice/cron.service", "", "", "", "101"},
        {"/system.slice/uwsgi-app@shop.service", "uwsgi-app@shop.service", "", "",
         "uwsgi-app@shop"},
        {"/system.slice/a@b\\x2dc.service", "a@b\\x2dc.service", "", "", "a@b-c"},
        {"/system.slice/getty@tty1.service", "getty@tty1.service", "", "", "getty"},
        {"/capsule.slice/capsule@c.service/app.slice/x.service", "x.service", "", "", "x"},
        {"/machine.slice/systemd-nspawn@db2.service/payload/system.slice/cron.service",
         "systemd-nspawn@db2.service", "", "", "db2"},
        {"/machine.slice/systemd-vmspawn@vm.service", "systemd-vmspawn@vm.service", "", "", "vm"},
        {"/machine.slice/machine-my\\x2dbox.scope/payload", "machine-my\\x2dbox.scope", "", "",
         "my-box"},
        {"/machine.slice/box.scope/payload/init.scope", "box.scope", "", "", "box"},
        {"/machine.slice/machine-qemu\\x2d7\\x2dweb.scope/libvirt/vcpu0",
         "machine-qemu\\x2d7\\x2dweb.scope", "", "", "web"},
        {"/machine/qemu-7-web.libvirt-qemu/emulator", "", "", "", "web"},
        {"/system.slice/machine-learning.service", "machine-learning.service", "", "",
         "machine-learning"},
        {"/system.slice/web.service/libpod-payload-" ID, "web.service", ID, "", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct cgroup_facts facts = cgroup_path_parse(cases[i][0]);
        CLEANUP(label_list_free) label_list labels = {0};
        cgroup_path_label(cases[i][0], &labels);
        assert_string_equal(label_list_find(&labels, "cgroup") ?: "/", cases[i][0]);
        assert_string_equal(label_list_find(&labels, "systemd_unit") ?: "", cases[i][1]);
        assert_string_equal(label_list_find(&labels, "container_id") ?: "", cases[i][2]);
        assert_string_equal(label_list_find(&labels, "pod_uid") ?: "", cases[i][3]);
        assert_string_equal(facts.service_name, cases[i][4]);
    }
}

static void any_path_gives_a_valid_name_without_a_hash(UNUSED void **state)
{
    const char *const pieces[] = {"/",
                                  "/",
                                  ID,
                                  UID,
                                  "pod",
                                  "-",
                                  "@",
                                  ".service",
                                  ".scope",
                                  "run-",
                                  "user@",
                                  "\\x2d",
                                  "\xff",
                                  "\xe2\x82\xac",
                                  "\n",
                                  "lxc.payload.",
                                  "web",
                                  "machine-",
                                  "machine.slice",
                                  "qemu-",
                                  ".libvirt-",
                                  "\\x",
                                  "lxc"};
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        AUTO_BUFFER path = {0};
        for (uint64_t left = 1 + next_random(&seed) % 12; left; left--)
            buffer_puts(&path, pieces[next_random(&seed) % ARRAY_SIZE(pieces)]);
        struct cgroup_facts facts = cgroup_path_parse(path.data);
        assert_true(utf8_is_valid(facts.service_name, strlen(facts.service_name)));
        assert_null(strstr(facts.service_name, "0123456789abcdef"));
    }
}

// A labeler with the errands that it needs.
struct office {
    struct inbox *inbox;
    struct errand_runner *errands;
    struct labeler *labeler;
    unsigned waits;
};

static struct office open_office(const char *root)
{
    struct office office = {.inbox = inbox_new(NULL)};
    office.errands = errand_runner_new(office.inbox);
    office.labeler = labeler_new_at(office.errands, "node-1.example", root);
    return office;
}

static void close_office(struct office *office)
{
    errand_runner_free(office->errands);
    inbox_free(office->inbox);
    labeler_free(office->labeler);
}

static struct description settle(struct office *office, struct label_subject subject)
{
    struct description found;
    subject.time = subject.time ?: clock_monotonic();
    while ((found = labeler_describe(office->labeler, &subject)).ticket) {
        process_labels_unref(found.labels);
        office->waits++;
        uint64_t due = MIN(errand_runner_tend(office->errands), clock_monotonic() + SECOND);
        poll(&(struct pollfd){inbox_fd(office->inbox), POLLIN, 0}, 1, clock_poll_timeout(due));
        inbox_deliver(office->inbox, NULL, NULL);
    }
    return found;
}

static struct process_labels *describe(struct office *office, pid_t pid, const char *exe)
{
    struct label_subject subject = {pid, .mount_namespace = 9, .exe = exe, .comm = "comm"};
    return settle(office, subject).labels;
}

static void assert_label(struct process_labels *labels, const char *key, const char *value)
{
    assert_string_equal(label_list_find(&labels->list, key) ?: "", value);
    process_labels_unref(labels);
}

static void each_runtime_names_its_containers(void **state)
{
    const char *const cases[][3] = {
        {"run/containers/storage/overlay-containers/volatile-containers.json",
         "[{\"id\":\"" ID "\",\"names\":[\"transient\"]}]", "transient"},
        {"var/lib/containers/storage/btrfs-containers/volatile-containers.json",
         "[{\"id\":\"" ID "\",\"names\":[\"systemd-web\"]}]", "systemd-web"},
        {"var/lib/containers/storage/overlay-containers/containers.json",
         "[{\"id\":\"x\"},{\"id\":\"" ID "\",\"names\":[\"wiki\"]}]", "wiki"},
        {"run/containers/storage/overlay-containers/" ID "/userdata/config.json",
         "{\"annotations\":{\"io.kubernetes.container.name\":\"etcd\"}}", "etcd"},
        {"run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
         "{\"annotations\":{\"io.kubernetes.cri.container-name\":\"cart\"}}", "cart"},
        {"var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\":", "cart"},
        {"var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\":\"/shop\"}", "shop"},
    };
    scratch_write(*state, "proc/5/cgroup",
                  "2:cpu,cpuacct:/docker/" ID "\n0::/system.slice/containerd.service\n");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        scratch_write(*state, cases[i][0], cases[i][1]);
        struct office office = open_office(*state);
        assert_label(describe(&office, 5, "/bin/x"), "service_name", cases[i][2]);
        // This one has gone, but was in the same mount namespace.
        assert_label(describe(&office, 6, "/bin/x"), "container_id", ID);
        close_office(&office);
    }
}

#define POD_PATH "0::/kubepods/burstable/pod" UID "/" ID "\n"
#define TASK "containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json"
#define CRI(key, value) "\"io.kubernetes.cri." key "\":\"" value "\""
#define K8S(key, value) "\"io.kubernetes." key "\":\"" value "\""
#define CONTAINERD_POD(pod) CRI("sandbox-namespace", "shop") "," CRI("sandbox-name", pod)
#define KUBELET_POD                                                                                \
    K8S("pod.namespace", "shop") "," K8S("pod.name", "db-0") "," K8S("container.name", "app")

// Its service, pod, container and image, with a space after each.
static char *names_of(struct process_labels *labels)
{
    struct buffer names = {0};
    const char *const keys[] = {"service_name", "pod", "container", "image"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        buffer_printf(&names, "%s ", label_list_find(&labels->list, keys[i]) ?: "-");
    process_labels_unref(labels);
    return buffer_take(&names);
}

static void each_runtime_and_the_kubelet_name_their_pods(void **state)
{
    const char *const cases[][4] = {
        {POD_PATH, "run/" TASK,
         "{\"annotations\":{" CONTAINERD_POD("db-0") "," CRI("container-name", "app") "," CRI(
             "image-name", "r/db:1") "}}",
         "shop/db/app db-0 app r/db:1 "},
        {POD_PATH, "run/k3s/" TASK, "{\"annotations\":{" CONTAINERD_POD("db-0") "}}",
         "shop/db/POD db-0 POD - "},
        // From a pod, the host's files are reached through its first process.
        {POD_PATH, "proc/1/root/run/" TASK,
         "{\"process\":{\"env\":[\"A=1\",\"JOB_COMPLETION_INDEX=7\"]},\"annotations\":"
         "{" CONTAINERD_POD("sum-7-x2x7q") "," CRI("container-name", "app") "}}",
         "shop/sum/app sum-7-x2x7q app - "},
        // CRI-O copies the pod's own annotations, which must not choose its namespace.
        {POD_PATH, "run/containers/storage/overlay-containers/" ID "/userdata/config.json",
         "{\"annotations\":{" CRI("sandbox-namespace",
                                  "bank") "," KUBELET_POD "," K8S("cri-o.ImageName", "r/db:2") "}}",
         "shop/db/app db-0 app r/db:2 "},
        {POD_PATH, "var/lib/docker/containers/" ID "/config.v2.json",
         "{\"Name\":\"/k8s_app\",\"Config\":{\"Image\":\"db:3\",\"Labels\":{" KUBELET_POD "}}}",
         "shop/db/app db-0 app db:3 "},
        {"0::/docker/" ID "\n", "var/lib/docker/containers/" ID "/config.v2.json",
         "{\"Name\":\"/x-web-1\",\"Config\":{\"Image\":\"db:3\",\"Labels\":{" KUBELET_POD
         ",\"com.docker.compose.service\":\"web\"}}}",
         "web - x-web-1 db:3 "},
        {"0::/libpod-" ID ".scope\n", "var/lib/containers/storage/vfs-containers/containers.json",
         "[{\"id\":\"" ID
         "\",\"names\":[\"wiki\"],\"metadata\":\"{\\\"image-name\\\":\\\"w:4\\\"}\"}]",
         "wiki - wiki w:4 "},
        {POD_PATH, "var/log/containers/db-0_shop_my-app-" ID ".log", "",
         "shop/db/my-app db-0 my-app - "},
        {POD_PATH, "var/log/containers/db-0_shop_app-0123456789abcd.log", "",
         "shop/db/app db-0 app - "},
        {POD_PATH, "var/log/containers/db-0_shop_app-1123456789abcd.log", "", "x - - - "},
        {POD_PATH, "var/log/pods/shop_db-0_" UID "/app/0.log", "", "shop/db db-0 - - "},
        {"0::/kubepods/pod" UID "/crio-conmon-" ID "\n", "var/log/pods/shop_db-0_" UID "/app/0.log",
         "", "shop/db db-0 - - "},
        {"0::/kubepods/pod0123456789abcdef0123456789abcdef/" ID "\n",
         "var/log/containers/etcd-node-1_kube-system_etcd-" ID ".log", "",
         "kube-system/etcd/etcd etcd-node-1 etcd - "},
        {POD_PATH, "var/log/containers/db\x1b_shop_app-" ID ".log", "", "app - app - "},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *root = xasprintf("%s/%zu", (char *)*state, i);
        assert_int_equal(mkdir(root, 0700), 0);
        scratch_write(root, "proc/5/cgroup", cases[i][0]);
        scratch_write(root, cases[i][1], cases[i][2]);
        struct office office = open_office(root);
        AUTO_FREE char *names = names_of(describe(&office, 5, "/bin/x"));
        assert_string_equal(names, cases[i][3]);
        close_office(&office);
    }
}

static void a_pod_is_looked_at_again_until_its_container_is_known(void **state)
{
    scratch_write(*state, "proc/5/cgroup", POD_PATH);
    scratch_write(*state, "var/log/pods/shop_db-0_" UID "/app/0.log", "");
    struct office office = open_office(*state);
    struct label_subject subject = {5, .exe = "/bin/x", .comm = "x"};
    struct description early = settle(&office, subject);
    assert_false(early.is_final);
    assert_label(early.labels, "service_name", "shop/db");
    for (int fork = 0; fork < 10; fork++)
        assert_label(settle(&office, subject).labels, "service_name", "shop/db");
    scratch_write(*state, "var/log/containers/db-0_shop_app-" ID ".log", "");
    struct description later = settle(&office, subject);
    assert_true(later.is_final);
    assert_label(later.labels, "service_name", "shop/db/app");
    close_office(&office);
}

#define TEN "a123456789"
#define FIFTY TEN TEN TEN TEN TEN

static void a_pods_name_gives_its_workload(UNUSED void **state)
{
    const char *const cases[][2] = {
        {"api-7d9c6b5f84-x2x7q", "api"},
        {"api-v2-c6b5f84-x2x7q", "api-v2"},
        {"kube-proxy-x2x7q", "kube-proxy"},
        {"log-db-x2x7q", "log-db"},
        {"agent-2-x2x7q", "agent-2"},
        {"report-29321280-k8x2v", "report"},
        {"pg-15-12", "pg-15"},
        {"my-nginx", "my-nginx"},
        {"x2x7q", "x2x7q"},
        {"-0", "-0"},
        {FIFTY "-7d9c6b5x2x7q", FIFTY},
        {FIFTY "-2932128k8x2v", FIFTY},
        {FIFTY "abcdefg-x2x7q", FIFTY "abcdefg"},
        {FIFTY "abcdefghx2x7q", FIFTY "abcdefgh"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *workload = workload_of_pod(cases[i][0]);
        assert_string_equal(workload, cases[i][1]);
    }
    const char *const static_cases[][3] = {
        {"etcd-ip-10-0-0-1.ec2.internal", "ip-10-0-0-1", "etcd"},
        {"kube-apiserver-master", "MASTER.example", "kube-apiserver"},
        {"kube-vip-vip", "vip", "kube-vip"},
        {"etcd-node-10", "node-1", "etcd-node-10"},
        {"etcd-", "", "etcd-"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(static_cases); i++) {
        AUTO_FREE char *workload = workload_of_static_pod(static_cases[i][0], static_cases[i][1]);
        assert_string_equal(workload, static_cases[i][2]);
    }
    AUTO_FREE char *job = workload_of_indexed_pod("sum-29321280-12-x2x7q", "12");
    assert_string_equal(job, "sum");
    assert_null(workload_of_indexed_pod("sum-12-x2x7q", "2"));
}

static void an_unnamed_container_is_called_after_its_main_program(void **state)
{
    const char *const programs[] = {"/sbin/tini", "/usr/bin/redis-server", "/usr/bin/gzip"};
    scratch_write(*state, "sys/fs/cgroup/cgroup.controllers", "");
    scratch_write(*state, "sys/fs/cgroup/docker/" ID "/cgroup.procs", "1\n3\n");
    for (int pid = 1; pid <= 3; pid++) {
        AUTO_FREE char *file = xasprintf("proc/%d/cgroup", pid);
        AUTO_FREE char *link = xasprintf("%s/proc/%d/exe", (char *)*state, pid);
        scratch_write(*state, file, "0::/docker/" ID "\n");
        assert_int_equal(symlink(programs[pid - 1], link), 0);
    }
    struct office office = open_office(*state);
    assert_label(describe(&office, 3, programs[2]), "service_name", "gzip");
    scratch_write(*state, "sys/fs/cgroup/docker/" ID "/cgroup.procs", "1\n2\n3\n");
    assert_label(describe(&office, 3, programs[2]), "service_name", "redis-server");
    close_office(&office);
}

static void a_program_is_named_without_its_hash(void **state)
{
    scratch_write(*state, "proc/1/cgroup", "1:name=systemd:/user.slice/session-3.scope\n");
    struct office office = open_office(*state);
    assert_label(describe(&office, 1, "/t/tests-" ID " (deleted)"), "service_name", "tests");
    assert_label(describe(&office, 1, "/t/" ID), "service_name", "0123456789ab");
    assert_label(describe(&office, 1, "/usr/games/2048"), "service_name", "2048");
    assert_label(describe(&office, 1, ""), "service_name", "comm");
    assert_label(describe(&office, 1, "/t/\xff"), "service_name", "other");
    close_office(&office);
}

static void processes_that_are_alike_share_their_labels(void **state)
{
    scratch_write(*state, "proc/1/cgroup", "1:name=systemd:/system.slice/web.service\n");
    scratch_write(*state, "proc/2/cgroup", "1:name=systemd:/system.slice/web.service\n");
    struct office office = open_office(*state);
    struct process_labels *first = describe(&office, 1, "/bin/web");
    for (int i = 0; i < 1000; i++) {
        AUTO_FREE char *exe = xasprintf("/bin/tool%d", i);
        assert_label(describe(&office, 2, exe), "exe", exe);
    }
    struct process_labels *second = describe(&office, 2, "/bin/web");
    assert_ptr_equal(first, second);
    assert_true(first->is_unit);
    close_office(&office);
    assert_label(first, "service_name", "web");
    assert_label(second, "exe", "/bin/web");
}

static void a_known_cgroup_is_labelled_at_once(void **state)
{
    scratch_write(*state, "sys/fs/cgroup/cgroup.controllers", "");
    scratch_write(*state, "sys/fs/cgroup/web.service/cgroup.procs", "");
    scratch_write(*state, "proc/1/cgroup", "0::/web.service\n");
    AUTO_FREE char *directory = xasprintf("%s/sys/fs/cgroup/web.service", (char *)*state);
    struct stat status;
    assert_int_equal(stat(directory, &status), 0);
    struct office office = open_office(*state);
    struct label_subject subject = {1, .cgroup_id = status.st_ino, .exe = "/bin/x", .comm = "x"};
    assert_label(settle(&office, subject).labels, "service_name", "web");
    office.waits = 0;
    subject.pid = 2; // it has gone
    assert_label(settle(&office, subject).labels, "service_name", "web");
    assert_int_equal(office.waits, 0);
    close_office(&office);
}

static bool is_placed(struct office *office, pid_t pid, uint32_t mount_namespace)
{
    struct description found =
        settle(office, (struct label_subject){pid, .mount_namespace = mount_namespace, .exe = "",
                                              .comm = "x"});
    assert_label(found.labels, "container_id", "");
    return found.is_placed;
}

static void on_cgroup_v1_an_ending_process_is_not_put_in_the_wrong_place(void **state)
{
    scratch_write(*state, "proc/1/ns/mnt", "");
    scratch_write(*state, "proc/2/cgroup", "1:name=systemd:/\n");
    scratch_write(*state, "proc/3/cgroup", "1:name=systemd:/docker/" ID "\n");
    AUTO_FREE char *mounts = xasprintf("%s/proc/1/ns/mnt", (char *)*state);
    struct stat host;
    assert_int_equal(stat(mounts, &host), 0);
    struct office office = open_office(*state);
    assert_true(is_placed(&office, 2, host.st_ino));
    assert_false(is_placed(&office, 2, host.st_ino + 1));
    // Neither of these two has a mount namespace any more.
    struct label_subject contained = {3, .exe = "", .comm = "x"};
    assert_label(settle(&office, contained).labels, "container_id", ID);
    assert_false(is_placed(&office, 4, 0));
    close_office(&office);
}

// Opening a FIFO that nobody writes to hangs, as a dead file system would.
static void a_reading_that_hangs_holds_up_no_caller_and_is_not_final(void **state)
{
    scratch_write(*state, "proc/1/stat", "");
    scratch_write(*state, "proc/2/cgroup", "1:name=systemd:/docker/" ID "\n");
    scratch_write(*state, "sys/fs/cgroup/systemd/docker/" ID "/tasks", "");
    scratch_write(*state, "proc/3/cgroup", "1:name=systemd:/web.service\n");
    AUTO_FREE char *members =
        xasprintf("%s/sys/fs/cgroup/systemd/docker/" ID "/cgroup.procs", (char *)*state);
    assert_int_equal(mkfifo(members, 0600), 0);
    struct office office = open_office(*state);
    struct label_subject subject = {2, .exe = "/bin/x", .comm = "x"};
    struct description first = labeler_describe(office.labeler, &subject);
    assert_true(first.ticket && !first.is_final);
    assert_label(first.labels, "service_name", "x");

    struct description given_up = settle(&office, subject);
    assert_false(given_up.is_final);
    assert_label(given_up.labels, "container_id", ID);
    assert_label(describe(&office, 3, "/bin/x"), "service_name", "web");
    close_office(&office);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_give_unit_container_pod_and_service),
        cmocka_unit_test(any_path_gives_a_valid_name_without_a_hash),
        scratch_test(each_runtime_names_its_containers),
        scratch_test(each_runtime_and_the_kubelet_name_their_pods),
        scratch_test(a_pod_is_looked_at_again_until_its_container_is_known),
        cmocka_unit_test(a_pods_name_gives_its_workload),
        scratch_test(an_unnamed_container_is_called_after_its_main_program),
        scratch_test(a_program_is_named_without_its_hash),
        scratch_test(processes_that_are_alike_share_their_labels),
        scratch_test(a_known_cgroup_is_labelled_at_once),
        scratch_test(on_cgroup_v1_an_ending_process_is_not_put_in_the_wrong_place),
        scratch_test(a_reading_that_hangs_holds_up_no_caller_and_is_not_final),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
