{{- if and .Values.write.scalers (not .Values.namespaces) }}
{{- $known := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "scalers.plimsoll.io" }}
{{- /* One that was applied by hand, or by another release, is left to its owner. */}}
{{- if or (not $known) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $known) .Release.Name) }}
{{- /* Deleting it would delete every Scaler. */}}
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ merge (.Files.Get "files/scaler-crd.yaml" | fromYaml) $kept | toYaml }}
{{- end }}
{{- end }}
