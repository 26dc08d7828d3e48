{{/* Short enough for the suffixes that the chart, KEDA and Kubernetes add. */}}
{{- define "fairhead.name" -}}
{{- contains "fairhead" .Release.Name | ternary .Release.Name (print .Release.Name "-fairhead") | trunc 38 | trimSuffix "-" -}}
{{- end }}

{{/* These two take the root and a component's name, as a list. */}}
{{- define "fairhead.selector" -}}
app.kubernetes.io/name: fairhead
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "fairhead.metadata" -}}
name: {{ include "fairhead.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "fairhead.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
