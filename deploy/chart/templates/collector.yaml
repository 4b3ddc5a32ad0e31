{{- if .Values.collector.enabled -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stoke-collector
  labels: {{- include "stoke.selector" "collector" | nindent 4 }}
spec:
  # An old and a new collector can safely run on the same node, because the control process discards duplicate lines.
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
      # The collector runs as root, because root owns the kubelet's log files.
      # It has no capabilities, and the log files are mounted read-only.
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
