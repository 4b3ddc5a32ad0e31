{{- if .Values.collector.enabled -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stoke-collector
  labels: {{- include "stoke.selector" "collector" | nindent 4 }}
spec:
  # The old and the new may overlap: lines that are sent twice are kept once.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "stoke.selector" "collector" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stoke.selector" "collector" | nindent 8 }}
    spec:
      {{- include "stoke.pod" . | nindent 6 }}
      serviceAccountName: stoke-collector
      # The kubelet's files are root's. It has no capabilities, and can only read them.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - {{ include "stoke.server" (list . "collector") | indent 10 | trim }}
            - --node=$(NODE)
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          volumeMounts:
            - {name: keys, mountPath: /etc/stoke/keys, readOnly: true}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - {{ include "stoke.keys" (list "collector" "control.pub") | indent 10 | trim }}
        - name: logs
          hostPath: {path: {{ quote .Values.collector.podLogs }}}
{{- end }}
