{{- define "stoke.rules.control" -}}
{{- $own := include "stoke.resources" . | splitList " " -}}
- apiGroups: [fission.io]
  resources: {{ toJson $own }}
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [fission.io]
  resources: [{{ join "/status, " $own }}/status]
  verbs: [update]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  resourceNames: [stoke-instances-{{ .Release.Namespace }}]
  verbs: [create, patch]
# Control lists Ingresses and HTTPRoutes to find out which namespace already uses a host.
- apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
  resources: [ingresses, httproutes]
  verbs: [list]
{{- range .Values.watches.resources }}
{{- $parts := splitn "." 2 . }}
- apiGroups: [{{ $parts._1 | default "" | quote }}]
  resources: [{{ quote $parts._0 }}]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "stoke.rules.control.own" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [stoke]
  verbs: [get, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [stoke-tokens]
  verbs: [get, create, patch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, create, patch, delete]
- apiGroups: [gateway.networking.k8s.io]
  resources: [httproutes]
  verbs: [list, create, patch, delete]
{{- end }}

{{- define "stoke.rules.router" -}}
- apiGroups: [fission.io]
  resources: [functions, functionversions, functionaliases, workflows, httptriggers]
  verbs: [list, watch]
{{- end }}

{{- define "stoke.rules.collector" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}

{{- range compact (list "control" "router" (ternary "collector" "" .Values.collector.enabled)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stoke-{{ . }}
  annotations: {{ toJson ((get $.Values .).serviceAccountAnnotations | default dict) }}
{{ include "stoke.grant" (dict "root" $ "account" (print "stoke-" .) "namespaces" $.Values.namespaces "rules" (include (print "stoke.rules." .) $)) }}
{{- end }}
{{ include "stoke.grant" (dict "root" $ "account" "stoke-control" "suffix" "-own" "namespaces" (list .Release.Namespace) "rules" (include "stoke.rules.control.own" $)) }}
