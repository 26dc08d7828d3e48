{{- define "fairhead.workerContainer" -}}
command: [fairhead, worker]
# The worker touches this file every 10 s, for as long as it can reach the database.
startupProbe:
  exec: {command: [sh, -c, 'find "$FAIRHEAD_HEALTH_FILE" -mmin -1 | grep -q .']}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 60
readinessProbe:
  exec: {command: [sh, -c, 'find "$FAIRHEAD_HEALTH_FILE" -mmin -1 | grep -q .']}
  timeoutSeconds: 5
# Patient, because a worker holds on to a finished job's result while the database is down.
livenessProbe:
  exec: {command: [sh, -c, 'find "$FAIRHEAD_HEALTH_FILE" -mmin -15 | grep -q .']}
  periodSeconds: 60
  timeoutSeconds: 5
{{- end }}

{{- $container := include "fairhead.workerContainer" . }}
{{- $cpu := .Values.workers.cpu }}
{{- range $kind, $workers := .Values.workers }}
{{- $component := print "worker-" $kind }}
{{- $env := dict "FAIRHEAD_DEVICE" (eq $kind "gpu" | ternary "cuda" "cpu") "FAIRHEAD_HEALTH_FILE" "/tmp/alive" }}
{{- if $workers.replicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fairhead.metadata" (list $ $component) | nindent 2 }}
spec:
  replicas: {{ $workers.replicas }}
  # An old worker could claim a job that only the new version understands, and it holds the GPU
  # that the new one waits for.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "fairhead.selector" (list $ $component) | nindent 6 }}
  template:
    {{- include "fairhead.pod" (dict
      "root" $ "component" $component "values" $workers "container" $container
      "env" (merge (dict "FAIRHEAD_IDLE_EXIT_SECONDS" "") $env)
    ) | nindent 4 }}
{{- end }}
{{- if $workers.maxExtra }}
{{- $component = print "extra-" $kind }}
---
# Jobs and not a scaled Deployment, which would stop busy workers as readily as idle ones.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: {{- include "fairhead.metadata" (list $ $component) | nindent 2 }}
spec:
  maxReplicaCount: {{ $workers.maxExtra }}
  pollingInterval: 15
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  scalingStrategy:
    # A worker for each waiting job, less those that are starting already.
    strategy: accurate
    pendingPodConditions: [Ready]
    multipleScalersCalculation: sum
  triggers:
    {{- /* Jobs that can run anywhere start a GPU only where there are no CPU workers. */}}
    {{- $takesAny := or (eq $kind "cpu") (not (or $cpu.replicas $cpu.maxExtra)) }}
    {{- range $queue := $takesAny | ternary (list $kind "any") (list $kind) }}
    - type: metrics-api
      metadata:
        url: http://{{ include "fairhead.name" $ }}-api.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}/metrics
        format: prometheus
        valueLocation: fairhead_queue_startable{queue="{{ $queue }}"}
        targetValue: "1"
        authMode: bearer
      authenticationRef: {name: {{ include "fairhead.name" $ }}-metrics}
    {{- end }}
  jobTargetRef:
    # KEDA starts another worker if a job still waits.
    backoffLimit: 0
    template:
      {{- include "fairhead.pod" (dict
        "root" $ "component" $component "values" $workers "container" $container "restartPolicy" "Never"
        "env" (merge (dict "FAIRHEAD_IDLE_EXIT_SECONDS" $workers.idleSeconds) $env)
        "annotations" (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true")
      ) | nindent 6 }}
{{- end }}
{{- end }}
{{- if or $cpu.maxExtra .Values.workers.gpu.maxExtra }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "fairhead.metadata" (list . "metrics") | nindent 2 }}
spec:
  secretTargetRef:
    - {{ merge (dict "parameter" "token") .Values.secrets.metricsToken | toJson }}
{{- end }}
