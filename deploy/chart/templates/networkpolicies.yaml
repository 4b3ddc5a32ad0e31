{{- define "stoke.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stoke-{{ . }}
spec:
  podSelector:
    matchLabels: {{- include "stoke.selector" . | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{ include "stoke.policy" "control" }}
  ingress:
    # Any source may reach the API (8889), which requires a token, and the health probes (8892).
    - ports: [{port: 8889}, {port: 8892}]
    - ports: [{port: 8891}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: stoke}
---
{{ include "stoke.policy" "router" }}
  ingress:
    - ports: [{port: 8888}, {port: 8892}]
    - ports: [{port: 8890}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {stoke/installation: {{ quote .Release.Namespace }}}
---
{{ include "stoke.policy" "collector" }}
  ingress:
    - ports: [{port: 8892}]
{{- end }}
