{{- if and .Values.page.enabled (not .Values.page.tokenSecret) }}
{{- $name := include "profd.pageSecret" . }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "profd.metadata" . | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $installed }}
{{- end }}
