#!/bin/sh
# The first process of a guest: mounts its root and the host's shares, then starts the script.
# guest.py puts it into the initramfs, with /settings and /shares ("TAG PATH" on each line).
set -e
root_kind='' kernel_directory=''
# shellcheck disable=SC1091
. /settings

mkdir -p /dev /proc /new /layers
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*.ko; do
    insmod "$module"
done

writable() {
    mkdir -p "/layers/upper$1" "/layers/work$1"
    mount -t overlay -o "lowerdir=/new$1,upperdir=/layers/upper$1,workdir=/layers/work$1" \
        overlay "/new$1"
}

mount -t tmpfs layers /layers
case $root_kind in
disk)
    mount -t ext4 /dev/vda /new
    ;;
host)
    # Programs stay off overlayfs, which changes how their mappings look.
    mount -t virtiofs -o ro root /new
    for directory in /etc /var /root /usr/local; do
        writable $directory
    done
    ;;
directory)
    mount -t virtiofs -o ro root /new
    writable /
    ;;
esac

mount -t tmpfs -o mode=755 run /new/run
mount -t tmpfs tmp /new/tmp
while read -r tag path; do
    mkdir -p "/new$path"
    mount -t virtiofs "$tag" "/new$path"
done </shares

mkdir /new/run/bin
cp /busybox /new/run/bin/
printf '#!/bin/sh\nexec /sbin/modprobe -d "%s" "$@"\n' "$kernel_directory" >/new/run/bin/modprobe
chmod +x /new/run/bin/modprobe
echo /run/bin/modprobe >/proc/sys/kernel/modprobe
ip link set lo up
hostname guest

if [ "$root_kind" = disk ]; then
    mkdir -p /new/run/systemd/system/multi-user.target.wants
    printf '[Unit]\nAfter=multi-user.target\n[Service]\nExecStart=/bin/sh /run/guest/start\n' \
        >/new/run/systemd/system/guest-script.service
    ln -s ../guest-script.service /new/run/systemd/system/multi-user.target.wants/
    exec switch_root /new /sbin/init
fi

mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t tracefs tracefs /new/sys/kernel/tracing
mount -t bpf bpf /new/sys/fs/bpf
mount -t devtmpfs dev /new/dev
mkdir -p /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
exec switch_root /new /bin/sh /run/guest/start
