{{- /* This file defines the install and uninstall hooks. Each hook's service account and RBAC roles exist only while the hook runs. */ -}}

{{- define "stoke.rules.install" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    {{- range include "stoke.resources" . | splitList " " }}
    - {{ . }}.fission.io
    {{- end }}
  verbs: [get, create, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list]
{{- end }}

{{- define "stoke.rules.install.own" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}

{{- define "stoke.rules.uninstall" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, delete]
{{- end }}

{{- define "stoke.rules.uninstall.own" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [stoke-keys]
  verbs: [delete]
- apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
  resources: [ingresses, httproutes]
  verbs: [list, delete]
{{- end }}

{{- range $hook, $when := dict "install" "pre-install,pre-upgrade" "uninstall" "post-delete" }}
{{- $account := print "stoke-" $hook }}
{{- $annotations := dict "helm.sh/hook" $when "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $scope := ternary (list) $.Values.namespaces (eq $hook "install") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  annotations: {{ toJson $annotations }}
{{ include "stoke.grant" (dict "root" $ "account" $account "annotations" $annotations "namespaces" $scope "rules" (include (print "stoke.rules." $hook) $)) }}
{{ include "stoke.grant" (dict "root" $ "account" $account "annotations" $annotations "suffix" "-own" "namespaces" (list $.Release.Namespace) "rules" (include (print "stoke.rules." $hook ".own") $)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $account }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $annotations) }}
spec:
  backoffLimit: 2
  template:
    spec:
      {{- include "stoke.pod" $ | nindent 6 }}
      serviceAccountName: {{ $account }}
      restartPolicy: Never
      securityContext: {runAsNonRoot: true}
      nodeSelector: {{ toJson $.Values.control.nodeSelector }}
      tolerations: {{ toJson $.Values.control.tolerations }}
      containers:
        - name: {{ $hook }}
          {{- include "stoke.container" $ | nindent 10 }}
          args: [hook, {{ $hook }}, {{ print "--namespaces=" (join "," $.Values.namespaces) | quote }}]
{{- end }}
