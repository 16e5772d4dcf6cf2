# Plays a VPA whose webhook has the in-place gate off, in one namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: older-vpa}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: forecast}}
    resourceRules:
      - {apiGroups: [autoscaling.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [verticalpodautoscalers]}
  validations:
    - expression: object.spec.updatePolicy.updateMode != 'InPlaceOrRecreate'
      message: updateMode InPlaceOrRecreate needs its feature gate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: older-vpa}
spec: {policyName: older-vpa, validationActions: [Deny]}
