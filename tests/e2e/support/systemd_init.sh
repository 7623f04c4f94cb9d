#!/bin/bash
# Becomes systemd, as the first process of new namespaces, with no units but its journal and profd's.
# Nothing that it writes reaches the host. service.py starts it. Usage: systemd_init.sh PROFD CHECKOUT
set -euo pipefail
umask 022
units=/run/systemd/system

mount -t tmpfs -o mode=755 run /run
mkdir -p /run/dev/{pts,shm} /run/bin $units
cp -a /dev/{null,zero,full,random,urandom,tty,ptmx,fuse,fd,stdin,stdout,stderr} /run/dev
mount -t tmpfs shm /run/dev/shm
mount -t devpts devpts /run/dev/pts
mount --rbind /run/dev /dev
for directory in /etc /var/cache /var/lib; do
    layer=/run/layers$directory
    mkdir -p $layer/{upper,work}
    mount -t overlay -o lowerdir=$directory,upperdir=$layer/upper,workdir=$layer/work overlay $directory
done
mount -t tmpfs log /var/log
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# systemd would raise some limits of the whole host.
mount --bind /proc/sys/kernel/ns_last_pid /proc/sys/kernel/ns_last_pid
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys

install "$1" /run/bin/profd
sed 's|@PROFD_PROGRAM@|/run/bin/profd|' "$2/packaging/profd.service.in" >$units/profd.service
rm -rf /etc/profd /etc/default/profd
install -D -m 644 "$2/packaging/profd.conf" /etc/profd/profd.conf
systemd-sysusers - <"$2/packaging/profd.sysusers" 2>/dev/null

cp /lib/systemd/system/systemd-journald.{service,socket} $units
printf '[Journal]\nReadKMsg=no\nAudit=\n' >/etc/systemd/journald.conf
printf '[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\n' >$units/sysinit.target
printf '[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n' >$units/basic.target
touch /run/profd-test-host

exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-audit_control \
    env -i container=profd-test SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH= \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH= /lib/systemd/systemd --unit=basic.target
