{{/* Renders the labels that select a role's pods. The argument is the role's name. */}}
{{- define "stoke.selector" -}}
app.kubernetes.io/name: stoke
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Renders the plural names of Stoke's custom resources, separated by spaces. 'make generate' writes the file that lists them. */}}
{{- define "stoke.resources" -}}
{{ .Files.Get "resources.txt" | trim | required "the chart lacks resources.txt" | replace "\r" "" | replace "\n" " " }}
{{- end }}

{{/* Renders the full reference of one of Stoke's images. The argument is a list of the root context and the image's name. */}}
{{- define "stoke.image" -}}
{{- $image := (first .).Values.image -}}
{{ $image.registry }}/{{ last . }}:{{ $image.tag }}
{{- end }}

{{/* Renders the pod spec fields that all of Stoke's own pods share. */}}
{{- define "stoke.pod" -}}
enableServiceLinks: false # Stoke would mistake variables such as STOKE_ROUTER_PORT for its own settings.
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "stoke.container" -}}
image: {{ include "stoke.image" (list . "stoke") | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/*
Renders a role's container. It ends with the args that all roles share, so that the caller can
append the role's own flags. The argument is a list of the root context and the role's name.
*/}}
{{- define "stoke.server" -}}
{{- $ := first . -}}
name: {{ last . }}
{{ include "stoke.container" $ }}
resources: {{ toJson (get $.Values (last .)).resources }}
startupProbe:
  httpGet: {path: /healthz, port: 8892}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: 8892}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: 8892}
  periodSeconds: 2
  timeoutSeconds: 5
args:
  - serve
  - --backend=kubernetes
  - --roles={{ last . }}
  - --control-address=stoke-control.{{ $.Release.Namespace }}:8891
  {{- with $.Values.namespaces }}
  - --namespaces={{ join "," . }}
  {{- end }}
  {{- with $.Values.otlp.endpoint }}
  - {{ print "--otlp-endpoint=" . | quote }}
  - --otlp-signals={{ join "," $.Values.otlp.signals }}
  - --trace-ratio={{ $.Values.otlp.traceRatio }}
  {{- end }}
  {{- range $.Values.flags }}
  - {{ quote . }}
  {{- end }}
{{- end }}

{{/* Renders the environment variables of a role that exports traces or logs with OTLP. */}}
{{- define "stoke.otlp" -}}
{{- with .Values.otlp.headersSecret -}}
- name: STOKE_OTLP_HEADERS
  valueFrom: {secretKeyRef: {name: {{ . }}, key: headers}}
{{- end }}
{{- end }}

{{/* Renders a volume that holds some items of the Secret stoke-keys. The argument is a list of the items' names. */}}
{{- define "stoke.keys" -}}
name: keys
secret:
  secretName: stoke-keys
  items:
    {{- range . }}
    - {key: {{ . }}, path: {{ . }}}
    {{- end }}
{{- end }}

{{/*
Grants RBAC rules to a service account. It renders a Role and a RoleBinding in each of the
namespaces, or a ClusterRole and a ClusterRoleBinding if the list of namespaces is empty.
The argument is a dict with the keys root, account, namespaces and rules. It may also have
the keys annotations and suffix, which is appended to the role's name.
*/}}
{{- define "stoke.grant" -}}
{{- range .namespaces | default (list "") | uniq }}
{{- $kind := ternary "ClusterRole" "Role" (empty .) }}
{{- $name := printf "%s-%s%s" $.account $.root.Release.Namespace ($.suffix | default "") }}
{{- $metadata := dict "name" $name "annotations" ($.annotations | default dict) }}
{{- if . }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
{{ $.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
