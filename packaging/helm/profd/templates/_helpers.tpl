{{- define "profd.name" -}}
{{- if contains "profd" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-profd{{ end }}
{{- end }}

{{- define "profd.selector" -}}
app.kubernetes.io/name: profd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "profd.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "profd.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "profd.pageSecret" -}}
{{- .Values.page.tokenSecret | default (printf "%s-page" (include "profd.name" .)) }}
{{- end }}

{{/* The files that come from Secrets, by the key of profd.conf that names each. */}}
{{- define "profd.secretFiles" -}}
{{- if .Values.page.enabled }}
listen-token-file: {secret: {{ include "profd.pageSecret" . | quote }}, key: token}
{{- end }}
{{- with .Values.upload.tokenSecret }}
token-file: {secret: {{ quote . }}, key: token}
{{- end }}
{{- with .Values.upload.caSecret }}
ca-file: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with .Values.upload.clientCertSecret }}
cert-file: {secret: {{ quote . }}, key: tls.crt}
key-file: {secret: {{ quote . }}, key: tls.key}
{{- end }}
{{- end }}

{{- define "profd.conf" -}}
{{- if regexMatch "^[^/]*//[^/:]*:[^/$][^/]*@" .Values.upload.url }}
{{- fail "upload.url holds a password, which would go into a ConfigMap (keep USER@ in it, and put the password in upload.tokenSecret)" }}
{{- end -}}
listen = [::]:{{ .Values.port }}
{{- with .Values.upload.url }}
upload = {{ . }}
protocol = {{ $.Values.upload.protocol }}
{{- end }}
{{- range $key, $_ := include "profd.secretFiles" . | fromYaml }}
{{ $key }} = /etc/profd/{{ $key }}
{{- end }}
{{- $own := dict "upload" "upload.url" "protocol" "upload.protocol" "dir" "store.hostPath" "listen" "port" }}
{{- range $key, $value := .Values.settings }}
{{- with get $own (lower $key) }}
{{- fail (printf "settings.%s is the chart's to set (use %s)" $key .) }}
{{- end }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
{{- if not (kindIs "invalid" .) }}
{{ $key }} = {{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
