{{- if not (or .Values.database.existingSecret .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
{{- if and (include "plimsoll.hasAdminSecret" .) (not .Values.auth.existingSecret) }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (include "plimsoll.name" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
  annotations:
    # The account outlives the release too.
    helm.sh/resource-policy: keep
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $old | quote }}
{{- end }}
