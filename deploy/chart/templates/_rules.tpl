{{/* The rules that a Role can hold too. */}}
{{- define "plimsoll.namespacedRules" -}}
{{- $write := .Values.write -}}
- {apiGroups: [""], resources: [pods, replicationcontrollers, resourcequotas, limitranges, persistentvolumeclaims, podtemplates], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale, replicasets/scale], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [get, list]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch]}
- {apiGroups: [plimsoll.io], resources: [scalers], verbs: [get, list, watch]}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
{{- if include "plimsoll.writes" . }}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- if or $write.workloads $write.idle $write.gpus }}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [patch]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [patch]}
{{- end }}
{{- if $write.workloads }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [patch]}
{{- end }}
{{- if $write.vpa }}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [create, patch, delete]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch]}
{{- end }}
{{- if $write.quotas }}
- {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [create, patch, delete]}
{{- end }}
{{- if $write.idle }}
- {apiGroups: [plimsoll.io], resources: [scalers], verbs: [patch]}
{{- end }}
{{- if $write.scalers }}
- {apiGroups: [plimsoll.io], resources: [scalers], verbs: [create, patch, delete]}
- {apiGroups: [plimsoll.io], resources: [scalers/status], verbs: [patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale, replicasets/scale], verbs: [patch]}
- {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if $write.scalerHooks }}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
{{- end }}
{{- if or $write.buffers $write.placeholders }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [create, patch, delete]}
- {apiGroups: [""], resources: [podtemplates], verbs: [create, patch, delete]}
{{- end }}
{{- range .Values.extraRules }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "plimsoll.clusterRules" -}}
{{- $write := .Values.write -}}
- {apiGroups: [""], resources: [nodes, namespaces, persistentvolumes, events], verbs: [get, list, watch]}
- {apiGroups: [plimsoll.io], resources: [sizingrules], verbs: [get, list, watch]}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [get]}
- {apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io], resources: [kustomizations, helmreleases, gitrepositories], verbs: [get]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vpa-admission-controller], verbs: [get]}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [get, list, watch]}
- {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: [get, list, watch]}
- {apiGroups: [inference.redhat.com, inference.codeflare.dev], resources: [instaslices, nodeaccelerators, allocationclaims], verbs: [get, list, watch]}
{{- if or $write.nodes $write.gpus }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [create, patch, delete]}
{{- end }}
{{- if $write.gpus }}
- {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: [patch]}
- {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [list]}
{{- end }}
{{- if $write.placeholders }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [create]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ include "plimsoll.bufferNamespace" . }}], verbs: [get]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, create]}
{{- end }}
{{- end -}}

{{/* A Role and its binding; with no namespace, a ClusterRole and its. Takes root, namespace, name and rules. */}}
{{- define "plimsoll.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "plimsoll.labels" $.root | nindent 4 }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "plimsoll.name" $.root }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- else }}
rules:
  {{- $.rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}
