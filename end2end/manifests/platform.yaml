# What has to be in place before the shop's pods are created.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: backoffice}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandboxed}
handler: sandboxed
overhead:
  podFixed: {cpu: 50m, memory: 64Mi}
---
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: backoffice}
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 200m, memory: 256Mi}
      min: {cpu: 20m}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: inject-proxy}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchLabels: {mesh: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{containers: [Object.spec.containers{name: "proxy", image: "proxy",
            resources: Object.spec.containers.resources{requests: {"cpu": "100m", "memory": "128Mi"}}}]}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: inject-proxy}
spec: {policyName: inject-proxy}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: shop}
spec: {hard: {requests.cpu: "20", requests.memory: 40Gi}}
