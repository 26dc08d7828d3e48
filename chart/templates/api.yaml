{{- define "fairhead.apiContainer" -}}
command: [fairhead, api]
ports:
  - {name: http, containerPort: {{ .Values.api.port }}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 90
# Not /readyz: a restart cannot mend the database or the bucket.
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  timeoutSeconds: 10
lifecycle:
  # Requests keep coming until every proxy has heard that the pod is going.
  preStop: {exec: {command: [sleep, "5"]}}
{{- end }}

{{- $api := list . "api" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fairhead.metadata" $api | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas }}
  selector:
    matchLabels: {{- include "fairhead.selector" $api | nindent 6 }}
  template:
    {{- include "fairhead.pod" (dict
      "root" . "component" "api" "values" .Values.api
      "env" (dict "FAIRHEAD_LISTEN_PORT" .Values.api.port)
      "container" (include "fairhead.apiContainer" .)
    ) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fairhead.metadata" $api | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "fairhead.selector" $api | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "fairhead.metadata" $api | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fairhead.selector" $api | nindent 6 }}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "fairhead.metadata" $api | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "fairhead.name" $ }}-api, port: {name: http}}
{{- end }}
{{- end }}
