apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalers.plimsoll.io
spec:
  group: plimsoll.io
  scope: Namespaced
  names: {kind: Scaler, plural: scalers, singular: scaler}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
      additionalPrinterColumns:
        - {name: Target, type: string, jsonPath: .spec.targetRef.name}
        - {name: Wanted, type: integer, jsonPath: .spec.replicas}
        - {name: Running, type: integer, jsonPath: .status.replicas}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
      schema:
        openAPIV3Schema:
          description: Passes a replica count on to a workload once its hooks have finished.
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [targetRef, replicas]
              properties:
                targetRef:
                  description: Anything in this namespace with a scale subresource.
                  type: object
                  required: [apiVersion, kind, name]
                  x-kubernetes-validations: [{rule: self == oldSelf, message: the target cannot be changed}]
                  properties:
                    apiVersion: {type: string, maxLength: 253}
                    kind: {type: string, maxLength: 63}
                    name: {type: string, maxLength: 253}
                replicas: {type: integer, format: int32, minimum: 0, maximum: 65535}
                scaleTimeoutSeconds:
                  description: How long the pods may take to come or go. 600 by default.
                  type: integer
                  minimum: 1
                  maximum: 604800
                retryAfterSeconds:
                  description: How long after a failure the same is tried again. 300 by default.
                  type: integer
                  minimum: 1
                  maximum: 604800
                hooks:
                  type: object
                  properties:
                    preScaleDown: &hooks
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        required: [name]
                        oneOf: [{required: [http]}, {required: [job]}]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 63}
                          timeoutSeconds: {description: For all attempts. 300 by default., type: integer, minimum: 1, maximum: 604800}
                          retries: {description: After an error. 3 by default., type: integer, minimum: 0, maximum: 100}
                          failurePolicy: {type: string, enum: [Fail, Ignore]}
                          job:
                            type: object
                            required: [cronJobName]
                            properties:
                              cronJobName: {description: A CronJob labelled plimsoll.io/scaler-hooks=true., type: string}
                          http:
                            type: object
                            required: [url]
                            properties:
                              url: {type: string, maxLength: 2048}
                              method: {description: POST by default., type: string, enum: [GET, POST, PUT, PATCH, DELETE]}
                              pods: {description: Send it to each pod that leaves or came or to one that stays., type: string, enum: [Each, One]}
                              headers: {type: object, additionalProperties: {type: string}}
                              body: {type: string, maxLength: 65536}
                              secretName: {description: A Secret labelled plimsoll.io/scaler-hooks=true., type: string}
                              until:
                                type: object
                                required: [bodyContains]
                                properties:
                                  url: {type: string, maxLength: 2048}
                                  bodyContains: {type: string, minLength: 1}
                    postScaleDown: *hooks
                    preScaleUp: *hooks
                    postScaleUp: *hooks
                    abort: *hooks
