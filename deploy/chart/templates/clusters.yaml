{{- if .Values.clusters }}
{{- $own := dict "name" .Values.clusterName "namespaces" .Values.namespaces "readOnly" (not (include "plimsoll.writes" .)) }}
{{- with .Values.prometheus.url }}
{{- $_ := set $own "prometheus" (dict "url" .) }}
{{- end }}
{{- if .Values.write.placeholders }}
{{- $_ := set $own "buffers" "auto" }}
{{- $_ := set $own "bufferNamespace" (include "plimsoll.bufferNamespace" .) }}
{{- end }}
{{- $all := list (merge $own .Values.ownCluster) }}
{{- range .Values.clusters }}
{{- $all = append $all (mergeOverwrite (dict "readOnly" true) .) }}
{{- end }}
# A Secret, since an address may hold a password. The pods follow it without a restart.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "plimsoll.name" . }}-clusters
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
data:
  clusters.yaml: {{ dict "clusters" $all | toJson | b64enc | quote }}
{{- end }}
