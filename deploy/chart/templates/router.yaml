apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoke-router
  labels: {{- include "stoke.selector" "router" | nindent 4 }}
spec:
  replicas: {{ .Values.router.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "stoke.selector" "router" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stoke.selector" "router" | nindent 8 }}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: data
    spec:
      {{- include "stoke.pod" . | nindent 6 }}
      serviceAccountName: stoke-router
      terminationGracePeriodSeconds: 75
      securityContext: {runAsNonRoot: true}
      nodeSelector: {{ toJson .Values.router.nodeSelector }}
      tolerations: {{ toJson .Values.router.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "stoke.selector" "router" | nindent 14 }}
      containers:
        - {{ include "stoke.server" (list . "router") | indent 10 | trim }}
            - --data-dir=/data
            - --listen=:8888
            - --internal-listen=:8890
            - {{ print "--trusted-proxies=" (join "," .Values.router.trustedProxies) | quote }}
          env: {{- include "stoke.otlp" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8888}
            - {name: internal, containerPort: 8890}
          volumeMounts:
            - {name: keys, mountPath: /etc/stoke/keys, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        # The router buffers large or slow request and response bodies in this volume.
        - {name: data, emptyDir: {}}
        - {{ include "stoke.keys" (list "router" "control.pub") | indent 10 | trim }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stoke-router
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stoke.selector" "router" | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: stoke-router
  annotations: {{ toJson .Values.router.service.annotations }}
spec:
  type: {{ .Values.router.service.type }}
  selector: {{- include "stoke.selector" "router" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Functions call each other by name through this Service. It is separate from
# stoke-router, so that exposing the router outside the cluster never exposes this port.
apiVersion: v1
kind: Service
metadata:
  name: stoke-internal
spec:
  selector: {{- include "stoke.selector" "router" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: internal}
{{- if .Values.router.fissionAlias }}
{{- if and (ne .Release.Namespace "fission") (not (lookup "v1" "Namespace" "" "fission")) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: fission
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: router
  namespace: fission
spec:
  type: ExternalName
  externalName: stoke-router.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}
