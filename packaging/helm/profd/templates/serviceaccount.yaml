# It has no rights. Admission rules, such as OpenShift's, need an account to make an exception for.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "profd.name" . }}
  {{- include "profd.metadata" . | nindent 2 }}
automountServiceAccountToken: false
