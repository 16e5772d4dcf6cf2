apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sizingrules.plimsoll.io
spec:
  group: plimsoll.io
  scope: Cluster
  names: {kind: SizingRule, plural: sizingrules, singular: sizingrule}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: Rules for the size of the workloads that it selects. Annotations win over it.
          required: [spec]
          properties:
            spec:
              type: object
              required: [settings]
              properties:
                selector: &selector
                  type: object
                  description: A label selector. Without one, everything matches.
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                namespaceSelector: *selector
                settings:
                  type: object
                  description: By the names of the annotations, without their prefix.
                  x-kubernetes-preserve-unknown-fields: true
