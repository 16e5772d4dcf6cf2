# Drains each leaving Trino worker, and puts it back to work if the scale-down is called off.
# The Secret trino-admin has username, password and ca.crt, and the label plimsoll.io/scaler-hooks=true.
# Its user needs the right to write system information.
apiVersion: plimsoll.io/v1alpha1
kind: Scaler
metadata: {name: trino-worker}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: trino-worker}
  replicas: 3
  hooks:
    preScaleDown:
      - name: drain
        timeoutSeconds: 3600
        http:
          pods: Each
          method: PUT
          url: https://{podName}.trino-worker.{namespace}.svc:8443/v1/info/state
          # Not SHUTTING_DOWN: that cannot be undone, and the restarted worker rejoins.
          body: '"DRAINING"'
          secretName: trino-admin
          until: {bodyContains: DRAINED}
    abort:
      - name: resume
        http:
          pods: Each
          method: PUT
          url: https://{podName}.trino-worker.{namespace}.svc:8443/v1/info/state
          body: '"ACTIVE"'
          secretName: trino-admin
