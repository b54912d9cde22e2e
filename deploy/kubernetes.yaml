# Three peers. docs/operations.md makes the Secret and founds the cluster.
apiVersion: v1
kind: Service
metadata:
  name: ringlet-peers
spec:
  clusterIP: None
  # A peer is ready only once it reaches a majority, and it cannot reach peers that have no name yet.
  publishNotReadyAddresses: true
  selector: { app: ringlet }
  ports:
    - { name: https, port: 7100 }
---
apiVersion: v1
kind: Service
metadata:
  name: ringlet
spec:
  selector: { app: ringlet }
  ports:
    - { name: https, port: 7100 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringlet
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: ringlet }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringlet
spec:
  serviceName: ringlet-peers
  replicas: 3
  # In order, the second pod would wait for a first that cannot be ready without it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: ringlet }
  template:
    metadata:
      labels: { app: ringlet }
    spec:
      # Covers the wait in preStop, and then the drain.
      terminationGracePeriodSeconds: 150
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: ringlet }
      containers:
        - name: ringlet
          image: registry.example/ringlet:0.2.0
          ports:
            - { name: https, containerPort: 7100 }
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - { name: PEERS, value: "ringlet-peers.$(NAMESPACE).svc" }
            - { name: RINGLET_ADVERTISE, value: "$(POD).$(PEERS)" }
            - { name: RINGLET_JOIN, value: "ringlet-0.$(PEERS),ringlet-1.$(PEERS),ringlet-2.$(PEERS)" }
            - { name: RINGLET_REPLACE, value: auto }
            - { name: RINGLET_DRAIN, value: 10s }
            - { name: RINGLET_SECRET_FILE, value: /etc/ringlet/secrets }
            - { name: RINGLET_TLS_CERT, value: /etc/ringlet/peer.crt }
            - { name: RINGLET_TLS_KEY, value: /etc/ringlet/peer.key }
            - { name: RINGLET_TLS_CA, value: /etc/ringlet/ca.crt }
            # For commands that are run with kubectl exec.
            - { name: RINGLET_PEER, value: "$(POD).$(PEERS)" }
            - { name: RINGLET_TOKEN_FILE, value: /etc/ringlet/secrets }
          lifecycle:
            # Whatever stops this pod, it first waits for the others to have a quorum without it.
            preStop:
              exec:
                command: [sh, -c, 'ringlet status --wait stoppable --member "$RINGLET_ADVERTISE" --timeout 2m']
          readinessProbe:
            httpGet: { path: /v1/ready, port: https, scheme: HTTPS }
            # Time for a restarted peer to catch up before the next one stops. A rollout always waits for readiness,
            # whereas older Kubernetes ignores minReadySeconds when pods are managed in parallel.
            initialDelaySeconds: 30
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /v1/live, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/ringlet }
            - { name: credentials, mountPath: /etc/ringlet, readOnly: true }
      volumes:
        - name: credentials
          secret: { secretName: ringlet, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
