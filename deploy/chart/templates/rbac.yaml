{{- $write := .Values.write }}
{{- $name := include "plimsoll.name" . }}
{{- $unique := include "plimsoll.uniqueName" . }}
{{- $rules := include "plimsoll.namespacedRules" . }}
{{- if and .Values.namespaces (or $write.nodes $write.buffers $write.placeholders $write.gpus) }}
{{- fail "write.nodes, buffers, placeholders and gpus need the whole cluster: leave namespaces empty" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}

{{- range .Values.namespaces }}
{{ include "plimsoll.grant" (dict "root" $ "namespace" . "name" $unique "rules" $rules) }}
{{- else }}
{{ include "plimsoll.grant" (dict "root" . "name" $unique "rules" (printf "%s\n%s" $rules (include "plimsoll.clusterRules" .))) }}
{{- end }}

{{- if .Values.database.existingSecret }}
{{- $lease := list (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create")) }}
{{- $lease = append $lease (merge (dict "verbs" (list "get" "patch") "resourceNames" (list $name)) (first $lease)) }}
{{ include "plimsoll.grant" (dict "root" . "namespace" .Release.Namespace "name" (print $name "-lease") "rules" (toYaml $lease)) }}
{{- end }}

{{- if include "plimsoll.leftovers" . }}
{{- $stop := printf "- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [%s], verbs: [get, patch]}\n- {apiGroups: [\"\"], resources: [pods], verbs: [list]}" $name }}
{{ include "plimsoll.grant" (dict "root" . "namespace" .Release.Namespace "name" (print $name "-stop") "rules" $stop) }}
{{- end }}

{{- if $write.gpus }}
{{- $layouts := "- {apiGroups: [\"\"], resources: [configmaps], verbs: [get, create, patch]}" }}
{{ include "plimsoll.grant" (dict "root" . "namespace" .Values.gpuOperatorNamespace "name" (print $unique "-mig") "rules" $layouts) }}
{{- end }}

{{- if $write.placeholders }}
{{- $held := "- {apiGroups: [apps], resources: [deployments], verbs: [create, patch, delete]}" }}
{{ include "plimsoll.grant" (dict "root" . "namespace" (include "plimsoll.bufferNamespace" .) "name" $name "rules" $held) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "plimsoll.bufferNamespace" . }}
{{- end }}
