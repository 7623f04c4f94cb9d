# profd on each node, without Helm; see docs/kubernetes.md. scripts/render-manifest writes this file.
# The pods start once the page has its token:
#   head -c 24 /dev/urandom | base64 | kubectl -n profd create secret generic profd-page --from-file=token=/dev/stdin
apiVersion: v1
kind: Namespace
metadata:
  name: profd
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# It has no rights. Admission rules, such as OpenShift's, need an account to make an exception for.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: profd
  namespace: "profd"
  labels:
    app.kubernetes.io/name: profd
    app.kubernetes.io/instance: "profd"
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: profd
  namespace: "profd"
  labels:
    app.kubernetes.io/name: profd
    app.kubernetes.io/instance: "profd"
    app.kubernetes.io/version: "0.1.0"
data:
  profd.conf: |
    listen = [::]:9466
    listen-token-file = /etc/profd/listen-token-file
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profd
  namespace: "profd"
  labels:
    app.kubernetes.io/name: profd
    app.kubernetes.io/instance: "profd"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profd
      app.kubernetes.io/instance: "profd"
  # A pod must have stored its first profile before an update goes on.
  minReadySeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
      maxSurge: 0 # a store has one daemon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profd
        app.kubernetes.io/instance: "profd"
      annotations:
        checksum/settings: "4aaa27fbb0bfbcef04e1f60203ed5967909fc5b3e3732793d68a956611990c44"
        prometheus.io/scrape: "true"
        prometheus.io/port: "9466"
    spec:
      hostPID: true
      serviceAccountName: profd
      automountServiceAccountToken: false
      # A Service named profd would add variables that look like settings.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: profd
          image: "localhost/profd:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: PROFD_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 9466
          startupProbe:
            httpGet: {path: /healthz/sampling, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # A restart would not mend a full disk, and would lose the profiles that wait in memory.
          livenessProbe:
            httpGet: {path: /healthz/sampling, port: http}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                - IPC_LOCK
                - SETUID
                - SETGID
                - KILL
                - SYS_ADMIN
            appArmorProfile:
              type: Unconfined
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: settings
              mountPath: /etc/profd
              readOnly: true
            # In place of the container's own cgroup, to learn each process's.
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: store
              mountPath: /var/lib/profd
      volumes:
        - name: settings
          projected:
            defaultMode: 256 # 0400
            sources:
              - configMap:
                  name: profd
              - secret:
                  name: "profd-page"
                  items:
                    - {key: token, path: listen-token-file}
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: store
          hostPath:
            path: "/var/lib/profd"
            type: DirectoryOrCreate
