{{/* The selector of a role's pods. Takes the role. */}}
{{- define "stoke.selector" -}}
app.kubernetes.io/name: stoke
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Stoke's custom resources, with spaces between. */}}
{{- define "stoke.resources" -}}
environments packages functions functionversions functionaliases canaryconfigs httptriggers timetriggers messagequeuetriggers kuberneteswatchtriggers
{{- end }}

{{/* Takes the root and an image's name. */}}
{{- define "stoke.image" -}}
{{- $image := (first .).Values.image -}}
{{ $image.registry }}/{{ last . }}:{{ $image.tag }}
{{- end }}

{{/* What the pods of Stoke itself have in common. */}}
{{- define "stoke.pod" -}}
enableServiceLinks: false # STOKE_ROUTER_PORT and the like would look like settings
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

{{/* A role's container, up to its own flags. Takes the root and the role. */}}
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

{{/* The variables of a role that exports. */}}
{{- define "stoke.otlp" -}}
{{- with .Values.otlp.headersSecret -}}
- name: STOKE_OTLP_HEADERS
  valueFrom: {secretKeyRef: {name: {{ . }}, key: headers}}
{{- end }}
{{- end }}

{{/* The volume with some items of the keys. Takes their names. */}}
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
Grants rules to an account: in each of some namespaces, or with none in the whole
cluster. Takes a dict of root, account, namespaces and rules, and optionally a
suffix for the role's name and annotations.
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
