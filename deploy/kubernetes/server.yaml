# The HTTP API and the dashboard. It starts once the Secret `daimon-keys` exists:
#
#   daimon keys add admin --fleet --keys keys.json
#   kubectl create secret generic daimon-keys --from-file=keys.json
#
# Add --allow-host for each name that callers use, and end TLS in front of it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: daimon-server
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: daimon, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: daimon, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: settings, configMap: {name: daimon-settings}}
        - {name: tmp, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: daimon-data}}
        - {name: keys, secret: {secretName: daimon-keys}}
      containers:
        - name: server
          image: golem-daimon:0.3.0
          args: [serve, --host, 0.0.0.0, --port, "8750", --allow-host, daimon-server, --json]
          envFrom:
            - configMapRef: {name: daimon}
            - secretRef: {name: daimon}
          volumeMounts:
            - {name: settings, mountPath: /etc/daimon, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: keys, mountPath: /etc/daimon-keys, readOnly: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
          env: [{name: DAIMON_KEYS, value: /etc/daimon-keys/keys.json}]
          ports: [{name: http, containerPort: 8750}]
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: daimon-server
spec:
  selector: {app.kubernetes.io/name: daimon, app.kubernetes.io/component: server}
  ports: [{name: http, port: 8750, targetPort: http}]
