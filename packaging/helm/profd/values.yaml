# docs/kubernetes.md explains these values.

image:
  repository: localhost/profd
  tag: "" # by default, the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

upload:
  url: "" # without one, profiles stay on their node
  protocol: pyroscope # or parca, otlp, http
  # Names of Secrets in the release's namespace.
  tokenSecret: "" # with the key token
  caSecret: "" # with ca.crt
  clientCertSecret: "" # with tls.crt and tls.key

# Any other key of profd.conf. A list gives one line for each item.
settings: {}
#  frequency: 49
#  label: [cluster=eu-west]
#  exclude-namespace: [kube-system]

# For https_proxy, and for ${NAME} in a setting.
env: []

page:
  enabled: true
  tokenSecret: "" # a Secret with the key token; by default the chart makes one

port: 9466

metrics:
  annotations: true # prometheus.io/scrape and prometheus.io/port
  podMonitor:
    enabled: false # needs the Prometheus Operator
    labels: {}

store:
  hostPath: /var/lib/profd

# max-cpu bounds the CPU time. A limit would stall profd instead, and lose samples.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

security:
  capabilities:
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
  seccompProfile:
    type: RuntimeDefault
  # The runtimes' default profile lets a process read only other containers that have it too.
  appArmorProfile:
    type: Unconfined
  seLinuxOptions:
    type: spc_t

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
maxUnavailable: 10%
