{{- $hasNewFields := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
{{- $appArmor := .Values.security.appArmorProfile }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "profd.name" . }}
  {{- include "profd.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "profd.selector" . | nindent 6 }}
  # A pod must have stored its first profile before an update goes on.
  minReadySeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
      maxSurge: 0 # a store has one daemon
  template:
    metadata:
      labels:
        {{- include "profd.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ include "profd.conf" . | sha256sum | quote }}
        {{- if .Values.metrics.annotations }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.port | quote }}
        {{- end }}
        {{- if and $appArmor (not $hasNewFields) }}
        container.apparmor.security.beta.kubernetes.io/profd: {{ get (dict "Unconfined" "unconfined" "RuntimeDefault" "runtime/default") $appArmor.type | default (print "localhost/" $appArmor.localhostProfile) }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostPID: true
      serviceAccountName: {{ include "profd.name" . }}
      automountServiceAccountToken: false
      # A Service named profd would add variables that look like settings.
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if get $.Values $key }}
      {{- pick $.Values $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: profd
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: PROFD_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.settings.debuginfod }}
            - name: CACHE_DIRECTORY
              value: /var/cache/profd
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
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
            {{- toYaml .Values.resources | nindent 12 }}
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
                {{- toYaml .Values.security.capabilities | nindent 16 }}
            {{- range $key := list "seccompProfile" "seLinuxOptions" | concat (ternary (list "appArmorProfile") list $hasNewFields) }}
            {{- if get $.Values.security $key }}
            {{- pick $.Values.security $key | toYaml | nindent 12 }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - name: settings
              mountPath: /etc/profd
              readOnly: true
            # In place of the container's own cgroup, to learn each process's.
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
              {{- if $hasNewFields }}
              recursiveReadOnly: IfPossible
              {{- end }}
            - name: store
              mountPath: /var/lib/profd
            {{- if .Values.settings.debuginfod }}
            - name: cache
              mountPath: /var/cache/profd
            {{- end }}
      volumes:
        - name: settings
          projected:
            defaultMode: 256 # 0400
            sources:
              - configMap:
                  name: {{ include "profd.name" . }}
              {{- range $path, $file := include "profd.secretFiles" . | fromYaml }}
              - secret:
                  name: {{ $file.secret | quote }}
                  items:
                    - {key: {{ $file.key }}, path: {{ $path }}}
              {{- end }}
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: store
          hostPath:
            path: {{ .Values.store.hostPath | quote }}
            type: DirectoryOrCreate
        {{- if .Values.settings.debuginfod }}
        - name: cache
          emptyDir: {}
        {{- end }}
