{{- with include "plimsoll.leftovers" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "plimsoll.name" $ }}-cleanup
  namespace: {{ $.Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    spec:
      {{- include "plimsoll.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "plimsoll.container" $ | indent 10 | trim }}
          args:
            - cleanup
            {{- include "plimsoll.scopeArgs" $ | nindent 12 }}
            - --only={{ . }}
            - --stop={{ $.Release.Namespace }}/{{ include "plimsoll.name" $ }}
            {{- range $.Values.extraArgs }}
            {{- if hasPrefix "--recommender-name=" . }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
{{- end }}
